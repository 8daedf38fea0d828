"""From a point that nearly meets equations and cones, one that is proved to meet them exactly.

The point is projected on the equations, and mixed with a point well inside the cones, by the least
share that leaves room for the ball of `Equations.radius`. Both ends of a proof use this.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from gengm._support.types import Array, Mask
from gengm.numerics import compensated
from gengm.numerics.anderson import Anderson
from gengm.numerics.cones import Cones
from gengm.numerics.equations import Equations
from gengm.numerics.linalg import EPS, sums_by
from gengm.numerics.normal import normal_solver, scaled
from gengm.numerics.projections import SQUARE

MARGINS = 0.3, 3e-2, 3e-3, 1e-4, 1e-6  # The depths at which an inner point is looked for.
ROUNDS = 40  # The rounds that are spent on each depth, as a rule.
DEPTH = 8  # The rounds that Anderson extrapolation looks back on.
# With no point as deep as it asks for, the search drifts off. A guess this many times as large as
# the start is taken for that.
FAR = 1e3
# `Interior.mix` bisects on the exponent of its share, from the last bit up, to within a fifth.
LEAST_EXPONENT, BISECTIONS = -52.0, 8


@dataclass(frozen=True, eq=False)
class Region:
    """The points u in ``cones``, or their duals, that have ``Nᵀu = constants``.

    ``project(u, t)`` is the nearest point to u with ``Nᵀu = t``.
    """

    equations: Equations
    constants: Array
    cones: Cones
    dual: bool
    project: Callable[[Array, Array], Array]

    @classmethod
    def of(
        cls,
        N: sparse.csr_array,
        constants: Array,
        exact: Mask,
        cones: Cones,
        dual: bool,
        ease: Array | float = 1.0,
    ) -> "Region | None":
        """``None`` if the equations are dependent, or too nearly so.

        An unknown that no cone confines may move with more ``ease`` than the others.
        """
        # A proof saves no slack of a constraint, so its equation must leave the rest as they are.
        slacks = None if dual else (cones.kind != SQUARE)[cones.of_row]
        if (equations := Equations.of(N, exact, constants, slacks)) is None:
            return None
        solve, moves, Nt = normal_solver(scaled(N, ease)), scaled(N, ease**2), N.T

        def project(u: Array, target: Array) -> Array:
            return u + moves @ solve(target - Nt @ u)

        return cls(equations, constants, cones, dual, project)

    def interior(self, start: Array, rounds: int = ROUNDS) -> "Interior | None":
        """Search from ``start`` by Douglas and Rachford's projections. ``None`` if that fails."""
        cones, dual, constants = self.cones, self.dual, self.constants
        e = cones.centre(dual)
        if dual and not len(constants):  # With no equations, the mixing has only rounding to cover.
            return Interior(self, e)
        far = FAR * (1 + np.abs(start).max(initial=0.0))
        for margin in MARGINS:
            # Aim at the whole margin, and be content with a quarter of it.
            narrow, wide = cones.times(1 - margin), cones.times(1 - margin / 4)
            nearest = narrow.nearest_dual if dual else narrow.nearest
            v, history = start + margin * e, Anderson(len(e), DEPTH)
            for _ in range(rounds):
                u = self.project(v, constants)
                if wide.holds(u - margin / 4 * e, 0 * u, dual):
                    return Interior(self, self.project(u, constants), margin == MARGINS[0])
                following = v + nearest(2 * u - v - margin * e) + margin * e - u
                history.record(v, following)
                guess = history.extrapolate()
                v = guess if guess is not None and np.abs(guess).max() < far else following
        return None

    def radius(self, u: Array, target: Array, error: Array | float, doubt: float = 0.0) -> Array:
        """A radius about ``u`` that holds a solution, for a right side this near ``target``."""
        N = self.equations.N
        terms = N.data * np.repeat(u, np.diff(N.indptr))
        count = np.bincount(N.indices, minlength=len(target))
        total = compensated.sums_by(N.indices.astype(np.intp), terms, len(target))
        size = sums_by(N.indices, np.abs(terms), len(target))
        rounding = EPS * (4 + EPS * count**2) * (size + np.abs(target))
        return self.equations.radius(np.abs(total - target) + rounding + error, doubt)


@dataclass(frozen=True, eq=False)
class Interior:
    """``inner`` lies well inside the cones of ``region``, and meets its equations.

    If it is the ``deepest`` that is ever looked for, a longer search would find the same.
    """

    region: Region
    inner: Array
    deepest: bool = True

    def mix(
        self, u: Array, target: Array, error: Array | float, spare: float
    ) -> tuple[Array, float]:
        """A point near ``u``, and its share of ``inner``, for a ``target`` that is mixed alike.

        It has ``spare`` times the room that `proved` is likely to need.
        """
        region, cones = self.region, self.region.cones
        nearest = cones.nearest_dual if region.dual else cones.nearest
        u = nearest(region.project(u, target))
        for _ in range(2):  # The second projection removes what the solve's damping left.
            u = region.project(u, target)
        room = spare * (region.radius(u, target, error) + EPS * (1 + np.abs(u)))
        low, high = LEAST_EXPONENT, 0.0
        for _ in range(BISECTIONS):
            middle = (low + high) / 2
            inside = cones.holds(u + 2**middle * (self.inner - u), room, region.dual)
            low, high = (low, middle) if inside else (middle, high)
        share = 1 - (1 - 2**high)  # So that the rest, 1 − share, is exact.
        return u + share * (self.inner - u), share

    def proved(
        self, u: Array, target: Array, error: Array | float, doubt: float = 0.0
    ) -> Array | None:
        """A radius about ``u`` that lies in the cones and holds a solution, if there is one.

        The true right side is within ``error`` of ``target``.
        """
        region = self.region
        radius = region.radius(u, target, error, doubt)
        holds = np.isfinite(radius).all() and region.cones.holds(u, radius, region.dual)
        return radius if holds else None
