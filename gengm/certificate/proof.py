"""A proof to hand over: the problem, the point and the witness, in one file of plain arrays."""

import io
import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from gengm._support.errors import Refusal
from gengm._support.types import Array, Indices
from gengm.certificate.answer import Answer
from gengm.certificate.minorant import Minorant
from gengm.certificate.witness import Dual, Witness
from gengm.compiled.model import ModelPoint
from gengm.data.moments import dense
from gengm.numerics.equations import Equations
from gengm.numerics.projections import ZERO
from gengm.posed import Point, Posed

if TYPE_CHECKING:
    from gengm.certificate.checker import Interval

FORMAT = 2
# The multiples of the likely rounding error for which a saved y gets room, in turn.
ROOMS = (400.0, 4e4), (20.0,), (4.0, 1.3)
# The checker holds each entry of X as a ball, which takes about 150 bytes on the way in.
MAX_ENTRIES = 2 * 10**7


@dataclass(frozen=True, eq=False)
class Proof:
    """The named arrays of a proof. The manual's page on proofs describes them."""

    arrays: dict[str, Any]

    def to_bytes(self) -> bytes:
        """The content of the file: NumPy's ``.npz``, with no pickle in it."""
        content = io.BytesIO()
        np.savez_compressed(content, **self.arrays)
        return content.getvalue()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the proof to ``path``."""
        Path(path).write_bytes(self.to_bytes())


def is_built_in(problem: Any) -> bool:
    """Whether the checker knows every penalty of ``problem`` by its kind."""
    if not isinstance(problem, Posed) or not problem.has_dual:
        return False
    return len(problem.links.saved_terms) == len(problem.links.terms)


def of_built_in(point: Point, dual: Dual) -> Proof:
    """The proof of ``point`` by the closed-form witness ``dual``."""
    problem, of_A = point.problem, point.problem.precision.penalty.as_entrywise
    parts = dual.parts or [0 * dual.residual.slope] * len(problem.links.terms)
    arrays = _likelihood(problem, Witness.of(dual))
    arrays |= {
        "lam.weights": of_A.weights,
        "lam.lower": of_A.limits[0],
        "lam.upper": of_A.limits[1],
    }
    for number, (term, part) in enumerate(zip(problem.links.saved_terms, parts, strict=True)):
        for name, value in ({"kind": term.kind} | term.record(part)).items():
            if number or name != "slope":  # The first term takes what the others leave.
                owner = "witness" if name in ("slope", "flows") else "mu"
                arrays[f"{owner}.{number}.{name}"] = value
    arrays |= {"precision": point.A, "direct_links": point.full_links(), "witness.U": dual.U}
    return _proof(arrays | {"witness.free": dual.free is not None and dual.free >= 0})


def of_compiled(answer: Answer) -> Proof:
    """The proof of a compiled model, at an exactly feasible point near that of ``answer``.

    Its bound should come from `with_room`.
    """
    model, form, cones = answer.model, answer.model.form, answer.model.form.cones
    bound = answer.bound
    if bound is None or bound.plan is None:
        raise Refusal("No lower bound is proved for this model, so there is no proof to save.")
    arrays: dict[str, Any] = {
        "form.c": form.c,
        "form.d": float(form.d),
        "form.b": form.b,
        "form.unit": model.columns,
    }
    arrays |= _sparse("form.M", form.M) | {"cones.source": form.source, "witness.y": bound.y}
    arrays |= {
        f"cones.{name}": getattr(cones, name) for name in ("kind", "size", "weight", "height")
    }
    for name in ("name", "text"):
        arrays[f"terms.{name}"] = np.array([getattr(source, name) for source in model.sources], str)
    arrays["groups.weight"] = np.array([group.weight for group in model.likelihoods], float)
    scales = [bound.plan.size]
    for k, (group, witness, move) in enumerate(
        zip(model.likelihoods, bound.witnesses, bound.plan.moves, strict=True)
    ):
        own = _likelihood(group.problem, witness)
        own["witness.moves"] = np.zeros((0 if move is None else len(move.slope), group.problem.p))
        if move is not None:
            own["witness.moves"][:, move.columns] = move.C.T
            scales.append(move.step.repeat(len(move.slope)))
        arrays |= {f"group.{k}.{name}": value for name, value in own.items()}
    arrays |= _plan("lower.", bound.plan.equations, np.concatenate(scales), slice(None))
    feasible, fixed = answer.feasible, cones.starts[cones.kind == ZERO]
    arrays["point"] = answer.x if feasible is None else feasible.estimate.x
    upper = {
        "scale": 0 * answer.x,
        "move": answer.x > np.inf,
        "owner": 0 * fixed - 1,
        "weight": 0.0 * fixed,
        "floor": 0.0,
    }
    arrays |= {f"upper.{name}": value for name, value in upper.items()}
    if feasible is not None and feasible.equations is not None:
        among = np.flatnonzero(np.isin(feasible.rows, fixed))
        for name, value in _plan("upper.", feasible.equations, 1.0 * feasible.moved, among).items():
            if name.endswith(("owner", "weight")):
                arrays[name][np.isin(fixed, feasible.rows)] = value
            else:
                arrays[name] = value
    return _proof(arrays)


def with_room(answer: Answer, tolerance: float) -> Answer:
    """``answer`` with the bound that has the most room about its y, and a gap within ``tolerance``.

    The checker allows for L and for given moments more coarsely than we do, and needs that room.
    """
    model, found = answer.model, [answer]
    if answer.bound is None or (estimate := ModelPoint.at(model, answer.x)) is None:
        return answer
    if answer.gap > tolerance:  # Room may then cost what would not be noticed.
        tolerance = 1.01 * answer.gap
    for spares in ROOMS:
        minorant = Minorant(model, spares, min(tolerance / model.objective_unit, 1e-6))
        found.append(replace(answer, bound=minorant.bound(estimate, answer.y, answer.residuals)))
        if found[-1].bound is not None and found[-1].gap <= tolerance:
            return found[-1]
    return min(found, key=lambda option: option.gap)


def _plan(
    prefix: str, equations: Equations, scale: Array, among: Indices | slice
) -> dict[str, Any]:
    """How the checker is to settle the ``equations`` that are ``among`` these."""
    at, move = np.flatnonzero(scale), np.zeros(len(scale), bool)
    move[at], owner = equations.moves[: len(at)], equations.owner[among]
    plan = {
        "scale": scale,
        "move": move,
        "owner": np.append(at, -1)[owner],
        "weight": equations.weight[among],
    }
    return {prefix + name: value for name, value in (plan | {"floor": equations.floor}).items()}


def _likelihood(problem: Posed, witness: Witness) -> dict[str, Any]:
    if (size := np.prod(problem.rows.X.shape)) > MAX_ENTRIES:
        raise Refusal(f"A proof holds at most {MAX_ENTRIES:,} entries of X, which has {size:,}.")
    arrays: dict[str, Any] = {"eta": problem.eta, "beta": problem.beta} | _sparse(
        "L", problem.structure
    )
    if problem.rows.moments is not None:
        arrays |= dict(zip(("Syy", "Syx", "Sxx"), problem.rows.moments, strict=True))
    else:
        arrays |= {"X": dense(problem.X), "Y": problem.Y}
    if problem.precision.is_fixed:
        arrays["known_precision"] = problem.known_precision
    B = np.zeros((problem.q, problem.p))
    B[:, witness.columns] = witness.Bt
    return arrays | {"witness.B": B, "witness.w": float(witness.w), "witness.s": witness.s}


def _sparse(name: str, matrix: Any) -> dict[str, Any]:
    entries = matrix.tocoo(copy=True)
    entries.sum_duplicates()
    return {
        f"{name}.row": entries.row,
        f"{name}.column": entries.col,
        f"{name}.value": entries.data,
    }


def _proof(arrays: dict[str, Any]) -> Proof:
    return Proof({name: np.array(value) for name, value in ({"format": FORMAT} | arrays).items()})


def check(proof: Proof | str | os.PathLike[str]) -> "Interval":
    """Prove both ends of a saved proof again, in ball arithmetic.

    Returns
    -------
    Interval
        The optimum lies between ``lower`` and ``upper``, and the point's objective is at most
        ``upper``. Print it to see the problem that was checked.
    """
    from gengm.certificate import checker

    try:
        return checker.check(proof.arrays if isinstance(proof, Proof) else checker.load(proof))
    except checker.Refused as reason:
        raise Refusal(f"The proof is refused: {reason}") from None
