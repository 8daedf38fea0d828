"""`Form`: a convex function as arrays, ``cᵀx + d + g(b − Mx)``, where g is a sum of `Cones`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from gengm._support.cached import cached
from gengm._support.types import Array, Indices, Mask
from gengm.numerics.cones import Cones
from gengm.numerics.projections import NONNEGATIVE, NORM, SQUARE, ZERO


@dataclass(frozen=True, eq=False)
class Form:
    """``source`` numbers the term or constraint that each cone came from."""

    c: Array
    d: float
    M: sparse.csr_array
    b: Array
    cones: Cones
    source: Indices

    @classmethod
    def of(
        cls,
        M: sparse.csr_array,
        b: Array | float,
        cones: Cones,
        c: Array | float = 0.0,
        d: float = 0.0,
    ) -> "Form":
        """A form with one source."""
        (m, n), source = M.shape, np.zeros(len(cones.size), np.intp)
        return cls(_filled(c, n), d, M, _filled(b, m), cones, source)

    @classmethod
    def on_entries(
        cls, n: int, at: Indices, factor: Array | float, b: Array | float, cones: Cones
    ) -> "Form":
        """The form whose rows are ``b + factor·x[at]``, for x of length ``n``."""
        entries = 0.0 - factor + np.zeros(len(at)), at, np.arange(len(at) + 1)
        return cls.of(sparse.csr_array(entries, (len(at), n)), b, cones)

    @classmethod
    def summed(cls, forms: Sequence["Form"], columns: Sequence[Indices], n: int) -> "Form":
        """The sum of ``forms``, each in its own ``columns`` of ``n``."""
        c, none = np.zeros(n), np.zeros(0, np.intp)  # `none` allows for no forms at all.
        for form, at in zip(forms, columns, strict=True):
            c[at] += form.c
        values = np.concatenate([none, *(form.M.data for form in forms)], dtype=float)
        places = np.concatenate(
            [none, *(at[f.M.indices] for f, at in zip(forms, columns, strict=True))]
        )
        starts = np.cumsum(np.concatenate([[0], *(np.diff(form.M.indptr) for form in forms)]))
        return cls(
            c,
            sum(form.d for form in forms),
            sparse.csr_array((values, places, starts), (len(starts) - 1, n)),
            np.concatenate([none, *(form.b for form in forms)], dtype=float),
            Cones.joined([form.cones for form in forms]),
            np.concatenate([none, *(form.source for form in forms)]),
        )

    def plus(self, *others: "Form") -> "Form":
        """The sum with ``others``, which may have further columns. Their source is −1."""
        forms = [self, *(replace(form, source=np.full_like(form.source, -1)) for form in others)]
        return Form.summed(
            forms, [np.arange(len(f.c)) for f in forms], max(len(f.c) for f in forms)
        )

    def times(self, factor: float) -> "Form":
        """The costs multiplied by ``factor``, under the same constraints."""
        if factor == 1:
            return self
        form = replace(self, c=factor * self.c, d=factor * self.d, cones=self.cones.times(factor))
        return form if factor else form.take(~self.cones.is_cost)

    def take(self, chosen: Mask) -> "Form":
        """The form with only the ``chosen`` cones."""
        if chosen.all():
            return self
        rows, cones = chosen[self.cones.of_row], self.cones.take(chosen)
        return Form(self.c, self.d, self.M[rows], self.b[rows], cones, self.source[chosen])

    def given(self, known: Mask, x: Array) -> "Form":
        """The form in the other columns, where those that are ``known`` are as in ``x``."""
        x = np.where(known, x, 0.0)
        M, d = self.M[:, np.flatnonzero(~known)], self.d + float(self.c @ x)
        return replace(self, c=self.c[~known], d=d, M=M, b=self.b - self.M @ x)

    @cached
    def lengths(self) -> Indices:
        """The number of entries in each row."""
        return np.diff(self.M.indptr)

    @cached
    def Mt(self) -> sparse.csc_array:
        """``Mᵀ``, which SciPy would otherwise build for each product."""
        return self.M.T

    @cached
    def sizes(self) -> sparse.csr_array:
        """``|M|``, which shares the indices of M. Once those are in order, neither moves them."""
        M = self.M
        M.sum_duplicates()
        return sparse.csr_array((np.abs(M.data), M.indices, M.indptr), M.shape)

    def tidied(self) -> "Form":
        """The same function, without the rows that are idle, constant or repeated."""
        stand_ins = self._stand_ins
        is_used = stand_ins >= 0
        weight = np.bincount(stand_ins[is_used], self.cones.weight[is_used], len(stand_ins))
        merged = replace(self, cones=replace(self.cones, weight=weight.astype(float)))
        return merged.take(stand_ins == np.arange(len(stand_ins)))

    def untidied(self, y: Array) -> Array:
        """The multipliers ``y`` of the `tidied` form as those of this one. Repeats share evenly."""
        cones, stand_ins = self.cones, self._stand_ins
        spread = np.zeros(len(self.b))
        spread[(stand_ins == np.arange(len(stand_ins)))[cones.of_row]] = y
        at = np.flatnonzero((stand_ins >= 0) & (cones.size == 1))
        firsts = stand_ins[at]
        spread[cones.starts[at]] = spread[cones.starts[firsts]] / np.bincount(firsts)[firsts]
        return spread

    @cached
    def _stand_ins(self) -> Indices:
        """For each cone, the first that is equal to it, or −1 if it is idle."""
        cones, idle = self.cones, self._idle()
        stand_ins = np.where(idle, -1, np.arange(len(idle)))
        is_single = np.isin(cones.kind, (ZERO, NONNEGATIVE, NORM, SQUARE)) & (cones.size == 1)
        at, repeats = self._in_runs(np.flatnonzero(is_single & ~idle))
        stand_ins[at] = at[~repeats][np.cumsum(~repeats) - 1]
        return stand_ins

    def _idle(self) -> Mask:
        """The costs that are zero for every x, and the constraints that every x meets."""
        cones = self.cones
        b, is_constant = self.b[cones.starts], cones.sums(self.lengths) == 0
        is_zero = is_constant & (cones.lengths(self.b) == 0)
        idle = cones.is_cost & ((cones.weight == 0) | is_zero)
        idle |= (cones.kind == NONNEGATIVE) & ((b == np.inf) | (is_constant & (b >= 0)))
        idle |= (cones.kind == ZERO) & is_constant & (b == 0)
        return idle

    def _in_runs(self, at: Indices) -> tuple[Indices, Mask]:
        """The cones ``at``, of one row each, with equal ones together, and which are repeats."""
        rows = self.cones.starts[at]
        # Rows that differ all but surely differ in their product with these arbitrary numbers.
        probe = np.random.default_rng(0).uniform(0.5, 1.5, len(self.c))
        keys = (self.M @ probe)[rows], self.b[rows], self.cones.kind[at]
        repeats = np.zeros(len(at), bool)
        if np.diff(np.sort(keys[0])).all():  # The usual case, which spares a far slower sort.
            return at, repeats
        order = np.lexsort(keys)
        repeats[1:] = np.all([key[order[1:]] == key[order[:-1]] for key in keys], axis=0)
        if repeats.any():  # Make sure.
            rows, later = rows[order], np.flatnonzero(repeats)
            difference = self.M[rows[later]] - self.M[rows[later - 1]]
            repeats[later] = np.diff(difference.indptr) == 0
        return at[order], repeats


def _filled(values: Array | float, count: int) -> Array:
    """A new array of these ``values``. Zeros that were never written take no memory."""
    return values + np.zeros(count) if np.any(values) else np.zeros(count)
