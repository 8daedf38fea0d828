"""The level of ``mu`` at which a path starts."""

from __future__ import annotations

from typing import Any

import numpy as np

from gengm._support.types import Array
from gengm.compiled.compilation import compile_model
from gengm.compiled.model import Cache, keyed
from gengm.posed.free import refit
from gengm.posed.point import Residual
from gengm.posed.posed import Posed
from gengm.solvers.values import value_at


def largest_level(problem: Posed) -> float:
    """The least level at which the penalty holds back the slope that no links leave."""
    links = problem.at_level(1.0).links
    residual = Residual.of_no_links(problem, problem.eta if problem.beta == 1 else 0.0)
    slope = residual.slope
    plain = float(max(slope.max(initial=0.0), -slope.min(initial=0.0)))
    if not links.has_dual:
        return _dual_norm(problem.at_level(1.0), slope) or plain
    first = links.dual_terms[0]
    if first.grip.rate in (0, np.inf) or not plain:  # There are only bounds, which take no level.
        return plain
    zeros = np.zeros(slope.shape)
    free = first.free(slope, zeros) if links.only or links.unpenalised is not None else None
    if free is not None:
        slope = np.where(
            first.unpenalised is not None and first.unpenalised, 0.0, refit(residual, free)[0].slope
        )
    high = float(first.overshoot(slope, np.zeros((1, problem.p)), zeros).max())
    if not 0 < high < np.inf:
        return 0.0 if high == 0 else plain
    return high if links.only and first.is_sharp else _by_bisection(problem, slope, high)


def _by_bisection(problem: Posed, slope: Array, high: float) -> float:
    """The terms together hold the slope from some level on, and the first alone from ``high``."""
    low, zeros = 0.0, np.zeros(slope.shape)
    step = 1e-9 / np.abs(slope).max() / problem.units[1].max()  # It meets only bounds at zero.
    while high - low > 1e-7 * high and high > 1e-300:
        middle = (low + high) / 2
        links = problem.at_level(middle).links
        moved = links.hold(step * (sum(links.share(slope, zeros, step)) - slope))
        held = links.value(moved) <= 1e-10 * step * np.abs(slope).max() * middle
        low, high = (low, middle) if held else (middle, high)
    return high


def _dual_norm(problem: Posed, slope: Array) -> float | None:
    """The most that ``slope`` gains within one unit of the links' penalty: for a norm, its dual."""
    import cvxpy as cp

    from gengm.compiled.compiler import split
    from gengm.compiled.in_cvxpy import form_in_cvxpy
    from gengm.expressions.internals import HAS_POINT
    from gengm.solvers.reference.backend import solve_once

    identity, none = np.diag(problem.data.y_scale**-2), np.zeros(slope.shape)
    alone = Posed.replace(
        problem, constraints=None, lam=0.0, precision_penalty=None, known_precision=identity
    )
    model = compile_model(alone, Cache()).without_likelihoods()
    size = float(np.mean(1 / problem.units[1]))
    if (rest := value_at(model, keyed([(identity, none)])).high) == np.inf:
        return None
    x = cp.Variable(len(model.columns))
    cost, constraints = split(form_in_cvxpy(model.form, x))
    links = model.shown[0].of_T
    gain = cp.Maximize(-(slope.ravel() * model.columns[links]) @ x[links])
    program: Any = cp.Problem(gain, [(cost - rest) / size <= 1, *constraints])
    solved = solve_once(program, "clarabel", {}, np.inf).status in HAS_POINT
    return program.value / size * (1 + 1e-6) if solved and program.value > 0 else None
