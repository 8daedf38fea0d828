"""A user's own solver as a `Method`, so that it gets our certificate and history."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from gengm._support.errors import Refusal
from gengm.certificate.witness import NO_HINT, Hint
from gengm.compiled.compilation import Joint, as_matrices
from gengm.compiled.model import Matrices, ModelPoint, keyed
from gengm.posed import Point
from gengm.posed.candidates import repaired
from gengm.solvers.iterate import Iterate
from gengm.solvers.job import Job, Method
from gengm.solvers.loop import conclude
from gengm.solvers.methods import automatic
from gengm.solvers.targets import ClosedForm
from gengm.solvers.values import completed

# It takes the problem and a precision and links to start from, and yields further such pairs.
Solver = Callable[[Any, Any, Any], Iterable[tuple[Any, Any]]]


def as_method(solver: Solver) -> Method:
    """``solver`` runs until it is proved or a limit ends it, since we cannot tell if it stalls."""
    name = getattr(solver, "__name__", "own")
    return Method(name, partial(_iterates, solver), patience=np.inf)


def _iterates(solver: Solver, job: Job, start: Iterate[Any]) -> Iterator[Iterate[Any]]:
    problem, hint = job.target.problem, _hint(job)
    precisions, links = (
        [M.copy() for M in side] for side in zip(*start.point.matrices(), strict=True)
    )
    first = (precisions, links) if isinstance(problem, Joint) else (precisions[0], links[0])
    pairs = solver(problem, *first)
    if not isinstance(pairs, Iterator):
        raise Refusal(
            "A solver of your own must yield each (precision, direct_links) that it finds."
        )
    while job.run.take_step() and (pair := next(pairs, None)) is not None:
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise Refusal(
                f"A solver of your own must yield pairs (precision, direct_links), and not a "
                f"{type(pair).__name__}."
            )
        if not all(np.isfinite(matrix).all() for side in pair for matrix in _each(side)):
            continue
        matrices = [(A.copy(), T.copy()) for A, T in as_matrices(problem, *pair)]
        if (point := _point(job, matrices)) is not None:
            yield Iterate(point, hint)


def _each(side: Any) -> list[Any]:
    """The matrices in one side of a pair, which for several groups is a list."""
    return side if isinstance(side, list) else [] if side is None else [side]


def _hint(job: Job) -> Hint:
    """A compiled model's bound needs multipliers, so our own methods find those first."""
    if isinstance(job.target, ClosedForm):
        return NO_HINT
    ours = replace(job, run=job.run.aside(job.run.tol / 100, content=job.run.tol / 2))
    hint = conclude(ours, automatic(job.target), job.target.start(None)).proof.hint
    if hint.prices is not None:
        job.target.model = hint.prices.model
    return hint


def _point(job: Job, matrices: list[Matrices]) -> Point | ModelPoint | None:
    """The point at ``matrices``, or ``None`` if they are outside the domain."""
    if isinstance(target := job.target, ClosedForm):
        if not target.problem.precision.admits(matrices[0][0]):
            return None
        A, T = repaired(target.problem, *matrices[0])
        return Point.of(target.problem, target.problem.precision.settle(A), T)
    reading = completed(target.model, keyed(matrices)).reading
    return None if reading is None else reading.point
