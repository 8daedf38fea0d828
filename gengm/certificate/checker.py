"""Check a gengm proof in ball arithmetic:  python checker.py proof.npz

This file stands alone. It needs NumPy, SciPy and python-flint, and repeats the formulas on purpose.
It takes the problem from the file, and nothing else on trust: any witness gives a true interval.

With R = A⁻¹ and u = tr(R T L Tᵀ), the problem is to minimise f + h, where h is convex and

    f(A, T) = −logdet A + ⟨Syy, A⟩ + 2⟨Syx, T⟩ + tr(R T Sxx Tᵀ) + η·u^β.

Several groups have one f each, with a weight. The upper end is f + h at a point.

1. Take any B (q×p), w ≥ 0 and S = diag(s), and let M = Sxx + wL and G = 2(Syx − BM). The tangent
   η·u^β ≥ w·u − t, and one completed square, give

       f ≥ −logdet A + ⟨W, A⟩ + ⟨SG, T⟩ − t,
       W = Syy − (I−S) Syy (I−S) − (I−S) Syx Bᵀ S − S B Syxᵀ (I−S) − S B M Bᵀ S.

2. Find U and c with h ≥ ⟨U, A⟩ − ⟨SG, T⟩ − c everywhere. `BuiltIn` and `Compiled` each say how.

3. Add the two, and minimise over A:   f + h ≥ logdet(W + U) + q − t − c.

A comparison of two balls is true only if it holds for all their points.
"""

import math
import sys
import threading
import zipfile
import zlib
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from flint import arb, arb_mat, ctx, fmpq, fmpq_mat
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import splu

BITS = 400
MAX_BYTES = 400_000_000  # Of all the arrays, unpacked.
MAX_ENTRIES = 20_000_000  # Of any one matrix that the check has to build.
ZERO: Any = arb(0)
NOTHING: Any = arb("nan")  # What is not proved.
ALL: Any = slice(None)
EPS = 2.0**-52
ONE_AT_A_TIME = threading.Lock()  # flint has one precision for all threads.


class Refused(ValueError):
    """The file is no proof."""


class Ends(NamedTuple):
    lower: float
    upper: float
    shift: float


class Interval(Ends):
    """The optimum of ``problem``, which is in words, lies between ``lower`` and ``upper``.

    Rounding can leave L, or given moments, just short of semidefinite. The interval is then for
    the matrix with its diagonal raised by the share ``shift``, or by any less that suffices.
    """

    problem = ""

    def __str__(self) -> str:
        lines = [self.problem, f"The optimum is at least {self.lower!r}."]
        if self.upper < math.inf:
            lines.append(f"The estimate's objective is at most {self.upper!r}.")
        else:
            lines.append("No exactly feasible point was shown, so the lower end stands alone.")
        share = f"{self.shift:.1e}"
        raised = f"This holds with the diagonal of L or the moments raised by a share of {share}."
        return "\n".join(lines + [raised] * bool(self.shift))


def load(path: Any) -> dict[str, Any]:
    """The arrays in a file. Nothing in it is ever run, nor unpacked before its size is known."""
    try:
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
            require(
                size <= MAX_BYTES, f"it unpacks to {size:,} bytes, and the limit is {MAX_BYTES:,}"
            )
            return {m.filename.removesuffix(".npy"): unpack(archive, m) for m in archive.infolist()}
    except Refused:
        raise
    except (ValueError, EOFError, TypeError, RuntimeError, zipfile.BadZipFile, zlib.error):
        raise Refused("it is not an .npz file of plain arrays.") from None


def unpack(archive: Any, member: Any) -> Any:
    with archive.open(member) as stream:
        require(
            np.lib.format.read_magic(stream) == (1, 0), "it is not an .npz file of plain arrays"
        )
        shape, _, kind = np.lib.format.read_array_header_1_0(stream)
        claimed = math.prod(max(side, 1) for side in shape) * max(kind.itemsize, 1)
        require(
            claimed <= (MAX_BYTES if 0 in shape else member.file_size),
            f"{member.filename!r} is cut short",
        )
    with archive.open(member) as stream:
        return np.lib.format.read_array(stream, allow_pickle=False)


def check(arrays: Mapping[str, Any]) -> Interval:
    """The interval that the arrays of a proof establish."""
    file = File(arrays)
    require(
        file.whole("format", ()) in (1, 2), "it is not of format 1 or 2, which this checker reads"
    )
    with ONE_AT_A_TIME, np.errstate(all="ignore"):
        before, ctx.prec = ctx.prec, BITS
        try:
            problem: Any = Compiled(file) if "form.c" in arrays else BuiltIn(file)
            unread = sorted(set(arrays) - file.read)
            require(not unread, f"it holds arrays that are no part of a proof: {unread[:3]!r}")
            shift = max([group.prepare() for group in problem.groups], default=0.0)
            high, low = problem.objective(), problem.bound()
            lower = math.nextafter(float(low.lower()), -math.inf) if low.is_finite() else -math.inf
            upper = math.nextafter(float(high.upper()), math.inf) if high.is_finite() else math.inf
        except (np.linalg.LinAlgError, ZeroDivisionError):
            raise Refused("a matrix in it is too near to singular, or too large.") from None
        finally:
            ctx.prec = before
    interval = Interval(lower, upper, shift)
    lines = ("".join(filter(str.isprintable, line)) for line in problem.describe())
    interval.problem = "\n  ".join(["The problem is to minimise the sum of:", *lines])
    return interval


class File:
    """The arrays. Each is checked for its shape, its type and its range as it is read."""

    def __init__(self, arrays: Mapping[str, Any]) -> None:
        self.arrays, self.read = arrays, set[str]()

    def __contains__(self, name: str) -> bool:
        return name in self.arrays

    def get(self, name: str, shape: Any, kinds: str, spread: bool = False) -> Any:
        """``None`` in ``shape`` is any length. With ``spread``, a number or a row will do."""
        require(name in self.arrays, f"the array {name!r} is missing")
        self.read.add(name)
        value = np.asarray(self.arrays[name])
        is_typed = value.dtype.kind in kinds and (value.dtype.kind != "f" or value.itemsize == 8)
        require(is_typed, f"the array {name!r} has the wrong type, {value.dtype}")
        if spread and value.shape in ((), (1, shape[-1])):
            require(math.prod(shape) <= MAX_ENTRIES, f"the array {name!r} is too large")
            value = np.broadcast_to(value, shape)
        fits = value.ndim == len(shape) and all(
            n in (None, m) for n, m in zip(shape, value.shape, strict=True)
        )
        require(fits, f"the array {name!r} has the shape {value.shape}, and needs {shape}")
        return value

    def real(self, name: str, shape: Any, least: float = -math.inf, limit: bool = False) -> Any:
        """Finite doubles from ``least`` up. A ``limit`` or a weight may be infinite, and spread."""
        value = self.get(name, shape, "f", limit).astype(float)
        require(limit or np.isfinite(value).all(), f"the array {name!r} is not finite")
        require(
            (value >= least).all(), f"the array {name!r} holds NaN, or a number below {least:g}"
        )
        return value

    def whole(self, name: str, shape: Any, least: int = 0, end: int = 2**31) -> Any:
        """Integers from ``least`` up to, but without, ``end``."""
        value = self.get(name, shape, "iu")
        require(((value >= least) & (value < end)).all(), f"the array {name!r} is out of range")
        return value.astype(np.intp)

    def matrix(self, name: str, shape: Any) -> Any:
        """A sparse matrix, from its rows, columns and values."""
        values = self.real(f"{name}.value", (None,))
        at = [
            self.whole(f"{name}.{side}", values.shape, 0, n)
            for side, n in zip(("row", "column"), shape, strict=True)
        ]
        require(len(np.unique(at[0] * shape[1] + at[1])) == len(values), f"{name} repeats an entry")
        return sparse.coo_array((values, at), shape)


class Likelihood:
    """One group's f, and step 1 of the argument."""

    def __init__(self, file: File, prefix: str = "") -> None:
        self.has_rows = prefix + "X" in file
        if self.has_rows:
            self.rows = file.real(prefix + "X", (None, None))
            self.given: Any = (file.real(prefix + "Y", (len(self.rows), None)),)
            self.q, self.p = q, p = self.given[0].shape[1], self.rows.shape[1]
        else:
            yx = file.real(prefix + "Syx", (None, None))
            self.q, self.p = q, p = yx.shape
            self.given = (file.real(prefix + "Syy", (q, q)), yx)
            self.rows = file.real(prefix + "Sxx", (p, p))
            require((self.given[0] == self.given[0].T).all(), "Syy is not symmetric")
        require(
            self.given[0].size > 0 and q * (q + p) <= MAX_ENTRIES,
            "its data are empty, or too large",
        )
        self.eta = float(file.real(prefix + "eta", (), 0))
        self.beta = float(file.real(prefix + "beta", (), 1))
        self.L = file.matrix(prefix + "L", (p, p))
        self.L.data *= self.eta > 0
        self.known = None
        if prefix + "known_precision" in file:
            self.known = file.real(prefix + "known_precision", (q, q))
            require((self.known == self.known.T).all(), "the known precision is not symmetric")
        self.B = file.real(prefix + "witness.B", (q, p))
        self.s = file.real(prefix + "witness.s", (q,))
        w = max(float(file.real(prefix + "witness.w", ())), 0.0)
        self.w, self.shift = self.eta if self.beta == 1 or self.eta == 0 else w, 0.0

    def describe(self) -> str:
        data = f"{len(self.rows)} rows" if self.has_rows else "given moments"
        prior = f", a prior with eta = {self.eta:g} and beta = {self.beta:g}" * (self.eta > 0)
        known = ", a known precision" * (self.known is not None)
        size = f"{self.q} responses and {self.p} predictors"
        return f"the likelihood of {size}, from {data}{prior}{known}"

    def prepare(self) -> float:
        """Form the moments, and return the shift that makes them and L semidefinite."""
        self.raised = self.semidefinite(self.L, "L") * balls(self.L.diagonal())
        if self.has_rows:
            self.X, Yt = matrix(self.rows), matrix(self.given[0].T)
            self.Syy, self.Syx = (
                array(Yt * right) / len(self.rows) for right in (Yt.transpose(), self.X)
            )
            self.spare = 0
        else:  # The square needs semidefinite moments, which may take a larger Syy.
            yy, yx = self.given
            spare = 128 * np.abs(yy).sum(axis=1) if self.p else np.zeros(self.q)
            joint = np.block([[np.diag(spare), yx], [yx.T, self.rows]])
            shift = self.semidefinite(sparse.coo_array(joint), "the matrix of moments")
            self.X = matrix(balls(self.rows) + np.diag(shift * balls(self.rows.diagonal())))
            self.Syy, self.Syx = balls(yy), balls(yx)
            self.spare = np.diag(balls(spare) * (1 + shift)) - self.Syy
        return self.shift

    def semidefinite(self, M: Any, name: str) -> Any:
        """A ball from 0 to a share of the diagonal that is proved to make M semidefinite."""
        require((M != M.T).nnz == 0, f"{name} is not symmetric")
        slack = 2 * balls(M.diagonal())
        np.subtract.at(slack, M.row, balls(np.abs(M.data)))
        if all(value >= 0 for value in slack):  # Diagonally dominant.
            return ZERO
        used = np.unique(M.row[M.data != 0])
        require(len(used) ** 2 <= MAX_ENTRIES, f"{name} is too large to factorise")
        part = balls(M.tocsr()[used][:, used].toarray())
        for shift in (0.0, 1e-14, 1e-12, 1e-10):
            if is_definite(part + np.diag(part.diagonal() * shift)):
                self.shift = max(self.shift, shift)
                return ZERO.union(arb(shift))
        raise Refused(f"{name} is not positive semidefinite.")

    def times_Sxx(self, B: Any) -> Any:
        """B·Sxx."""
        if not self.has_rows:
            return array(matrix(B) * self.X)
        return array((self.X * matrix(B.T)).transpose() * self.X) / self.X.nrows()

    def times_L(self, B: Any) -> Any:
        """B·L."""
        product = B * self.raised
        np.add.at(product, (ALL, self.L.col), B[:, self.L.row] * self.L.data)
        return product

    def times_M(self, B: Any) -> Any:
        """B·M."""
        return self.times_Sxx(B) + self.w * self.times_L(B) if self.w else self.times_Sxx(B)

    def value(self, A: Any, T: Any) -> Any:
        """f at the balls A and T."""
        require(is_definite(A), "the point's precision is not positive definite")
        RT = array(matrix(A).solve(matrix(T), algorithm="precond")) if self.p else T
        u = total(RT * self.times_L(T)).abs_upper()
        smooth = total(self.Syy * A) + total(RT * self.times_Sxx(T)) + 2 * total(self.Syx * T)
        return smooth - log_det(A) + (self.eta * u ** arb(self.beta) if u != 0 else 0)

    def least(self, B: Any, s: Any, U: Any) -> Any:
        """Step 3 without c: the least that ``f − ⟨SG, T⟩ + ⟨U, A⟩`` can be."""
        t, beta = ZERO, arb(self.beta)
        if self.beta > 1 and self.w > 0:
            t = (beta - 1) * self.eta * (self.w / (beta * self.eta)) ** (beta / (beta - 1))
        S, rest = balls(s)[:, None], 1 - balls(s)[:, None]
        mixed = rest * array(matrix(self.Syx) * matrix(B.T)) * S.T
        W = self.Syy - rest * (self.Syy + self.spare) * rest.T - mixed - mixed.T
        W = W - S * array(matrix(self.times_M(B)) * matrix(B.T)) * S.T + U
        if self.known is not None:  # There is nothing to minimise.
            return total(W * self.known) - log_det(balls(self.known)) - t
        return log_det(W) + self.q - t if is_definite(W) else NOTHING


class Compiled:
    """Any convex model, as CVXPY compiled it: h is the least ``cᵀx + d + g(b − Mx)``.

    x holds each group's upper triangle of A, its T and further variables, each over its ``unit``.
    g is a sum of `Cone`, each of which lies above ``−yᵀs − cost`` if y is in its dual set. So

        h ≥ (c + Mᵀy)ᵀx + d − bᵀy − cost.

    That is step 2 if the slope ``c + Mᵀy`` is −SG on T and zero on the further variables. The
    file's y and B only nearly meet those equations, and its x only nearly meets the model's own.
    `Equations` finds a ball about each that holds an exact solution, and all that follows is done
    on those balls.
    """

    def __init__(self, file: File) -> None:
        self.c, self.d = file.real("form.c", (None,)), float(file.real("form.d", ()))
        self.b, n = file.real("form.b", (None,)), len(self.c)
        self.M = file.matrix("form.M", (len(self.b), n))
        self.unit = file.real("form.unit", (n,), 1e-300)
        self.names = file.get("terms.name", (None,), "U")
        self.texts = file.get("terms.text", self.names.shape, "U")
        self.cones = Cone.all(file, len(self.b), len(self.names))
        self.weights = file.real("groups.weight", (None,), 1e-300)
        self.groups = [Likelihood(file, f"group.{k}.") for k in range(len(self.weights))]
        self.of_A, self.of_T, self.moves, end = [], [], [], 0
        for k, f in enumerate(self.groups):
            self.of_A.append(np.arange(end, end := end + f.q * (f.q + 1) // 2 * (f.known is None)))
            self.of_T.append(np.arange(end, end := end + f.q * f.p).reshape(f.q, f.p))
            self.moves.append(file.real(f"group.{k}.witness.moves", (None, f.p)))
            require(f.q * self.moves[-1].size <= MAX_ENTRIES, "B moves in too many directions")
        require(end <= n, "the form has too few columns for its groups")
        self.cancelled = np.setdiff1d(np.arange(n), np.concatenate([[], *self.of_A]))
        self.fixed = np.array([c.rows[0] for c in self.cones if c.kind == "zero"], np.intp)
        self.x, self.y = file.real("point", (n,)), file.real("witness.y", self.b.shape)
        steps = sum(f.q * len(C) for f, C in zip(self.groups, self.moves, strict=True))
        self.for_y = Equations(file, "lower.", len(self.y) + steps, len(self.cancelled))
        self.for_x = Equations(file, "upper.", n, len(self.fixed))

    def describe(self) -> list[str]:
        lines = [
            f"{w:g} times " * bool(w != 1) + f.describe()
            for w, f in zip(self.weights, self.groups, strict=True)
        ]
        for k, (name, text) in enumerate(zip(self.names, self.texts, strict=True)):
            kinds, counts = np.unique(
                [c.kind for c in self.cones if c.source == k], return_counts=True
            )
            cones = ", ".join(f"{count} {kind}" for kind, count in zip(kinds, counts, strict=True))
            lines += [f"{name}{': ' * bool(text)}{text} [{cones or 'linear'}]"] * bool(
                cones or text
            )
        return [
            *lines,
            "The names and formulas are the author's word. The check is of their compiled arrays.",
        ]

    def symmetric(self, k: int, upper: Any) -> Any:
        A, (i, j) = balls(np.zeros((self.groups[k].q,) * 2)), np.triu_indices(self.groups[k].q)
        A[i, j] = A[j, i] = upper
        return A

    def objective(self) -> Any:
        """f + h on a ball that holds a feasible point."""
        N, b = self.M.tocsr()[self.fixed].T, self.b[self.fixed]
        x = self.for_x.ball(
            self.x, N, 0 * abs(N), times(N.T, balls(self.x)) - b, b, np.ones(len(b), bool)
        )
        if x is None:
            return NOTHING
        s, raw = self.b - times(self.M, x), x * self.unit
        value = (
            total(self.c * x)
            + self.d
            + sum((cone.value(s[cone.rows]) for cone in self.cones), ZERO)
        )
        for k, f in enumerate(self.groups if value.is_finite() else ()):
            A = self.symmetric(k, raw[self.of_A[k]]) if f.known is None else balls(f.known)
            value += self.weights[k] * f.value(A, raw[self.of_T[k]])
        return value

    def bound(self) -> Any:
        """The lower bound, on balls that hold exact multipliers."""
        (m, n), slope = self.M.shape, self.c + times(self.M.T, balls(self.y))
        blocks, errors, is_exact = [self.M], [0 * abs(self.M)], np.ones(n, bool)
        for f, weight, at, C in zip(self.groups, self.weights, self.of_T, self.moves, strict=True):
            per_slope = balls(f.s)[:, None] * weight * self.unit[at]
            slope[at] = slope[at] + per_slope * 2 * (f.Syx - f.times_M(balls(f.B)))
            is_exact[at] = False
            # Further unknowns: row i of B moves along each row of C, which changes row i of G.
            change = (per_slope[:, None] * -2 * f.times_M(balls(C))).ravel()
            where = np.arange(f.q * len(C)).repeat(f.p), at.repeat(len(C), axis=0).ravel()
            middle = change.astype(float)
            for parts, values in ((blocks, middle), (errors, above(change - middle))):
                parts.append(sparse.coo_array((values, where), (f.q * len(C), n)))
        at = self.cancelled
        N, error = (sparse.vstack(parts, "csr")[:, at] for parts in (blocks, errors))
        u = self.for_y.ball(
            np.pad(self.y, (0, N.shape[0] - m)), N, error, slope[at], self.c[at], is_exact[at]
        )
        if u is None:
            return NOTHING
        y, steps = u[:m], u[m:]
        value = (
            self.d - total(self.b * y) - sum((cone.cost(y[cone.rows]) for cone in self.cones), ZERO)
        )
        slope = (self.c + times(self.M.T, y)) / self.unit
        for k, (f, C) in enumerate(zip(self.groups, self.moves, strict=True)):
            own, steps = np.split(steps, [f.q * len(C)])
            B = f.B + array(matrix(own.reshape(f.q, len(C))) * matrix(C))
            U = (
                self.symmetric(k, slope[self.of_A[k]]) / (2 - np.eye(f.q))
                if f.known is None
                else ZERO
            )
            value += self.weights[k] * f.least(B, f.s, U / self.weights[k])
        return value


class Equations:
    """A plan for solving ``Nᵀu = t`` from a near solution. Unknown i moves by ``scale[i]·z``.

    An equation's ``owner`` is an unknown that stands in no other, and so can settle it last. The
    equations of nonzero ``weight`` are the core. If, so weighted, they have no singular value below
    σ on the unknowns that ``move``, then some z no longer than ‖residual‖/σ settles them. Each
    other equation must be an exact combination of those.

    Sparse products are taken in doubles, and widened by the standard bound on their rounding.
    """

    def __init__(self, file: File, prefix: str, unknowns: int, equations: int) -> None:
        self.scale = file.real(prefix + "scale", (unknowns,), 0)
        self.move = file.get(prefix + "move", (unknowns,), "b")
        self.owner = file.whole(prefix + "owner", (equations,), -1, unknowns)
        self.weight = file.real(prefix + "weight", (equations,), 0)
        self.floor = float(file.real(prefix + "floor", (), 0))

    def ball(self, u: Any, N: Any, error: Any, residual: Any, constants: Any, is_exact: Any) -> Any:
        """Balls about ``u`` that hold a solution, or ``None``. The true N is within ``error`` of N.

        An equation that ``is_exact`` has no error, and its t is ± its entry of ``constants``.
        """
        size, left = sparse.csr_array(abs(N) + error), above(residual)
        size.eliminate_zeros()
        up = 1 + (sum(N.shape) + 8) * EPS
        core = self.weight > 0
        owned = np.flatnonzero(self.owner >= 0)
        radius = np.zeros(len(u))
        if core.any():
            rows = sparse.diags_array(self.scale * self.move)
            columns = sparse.diags_array(self.weight).tocsr()[:, core]
            doubt = up * np.linalg.norm((rows @ (error + 4 * EPS * size) @ columns).data) + 1e-150
            sigma = math.sqrt(self.floor) / up - doubt
            if not (sigma > 0 and has_floor(sparse.csr_array(rows @ N @ columns), self.floor)):
                return None
            radius = (
                up
                * (np.linalg.norm((self.weight * left)[core]) + 1e-150)
                / sigma
                * up
                * self.scale
                * self.move
            )
        owners = self.owner[owned]
        entries = (abs(N) - error).tocsr()[owners, owned] if len(owned) else np.ones(0)
        if (
            core[owned].any()
            or (np.diff(size.indptr)[owners] != 1).any()
            or not (entries > 0).all()
        ):
            return None
        needed = (left + size.T @ radius)[owned]
        radius[owners] += up * up * needed / entries + 1e-300 * (needed > 0)
        active = (u != 0) | (radius > 0)
        rest = ~core & (self.owner < 0) & ((left > 0) | (size.T @ (1.0 * active) > 0))
        if (rest & ~is_exact).any() or not follow(
            N.tocsr()[active], constants, core & is_exact, rest
        ):
            return None
        return np.frompyfunc(arb, 2, 1)(u, radius) if np.isfinite(radius).all() else None


def has_floor(N: Any, floor: float) -> bool:
    """Whether NᵀN has no eigenvalue below ``floor``, as ``NᵀN − 1.5·floor`` is near some CᵀC."""
    require(
        min((np.diff(N.indptr) ** 2.0).sum(), N.shape[1] ** 2) <= 2 * MAX_ENTRIES,
        "its equations are too dense",
    )
    shifted = sparse.csc_array(N.T @ N - 1.5 * floor * sparse.eye_array(N.shape[1]))
    longest, size = np.bincount(N.indices).max(initial=0), (abs(N).T @ abs(N).sum(axis=1)).max()
    if (2 * shifted.diagonal() - abs(shifted).sum(axis=1)).min() + floor / 2 > 2 * EPS * (
        longest + N.shape[1] + 4
    ) * size:
        return True  # Diagonally dominant.
    try:  # Any C will do, so the factorisation needs no trust.
        lu = splu(shifted, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
    except RuntimeError:
        return False
    C = sparse.csc_array(sparse.diags_array(lu.U.diagonal() ** -0.5) @ lu.U[:, lu.perm_c])
    rounding = (longest + 4) * size + (np.diff(C.indptr).max() + 4) * (
        abs(C).T @ abs(C).sum(axis=1)
    ).max()
    return bool(
        1.01 * (abs(C.T @ C - shifted).sum(axis=1).max() + EPS * (rounding + floor)) + 1e-150
        < floor / 2
    )


def follow(N: Any, constants: Any, core: Any, rest: Any) -> bool:
    """Whether the equations ``rest`` are exact combinations of the independent ones, ``core``."""
    if not rest.any():
        return True
    at = np.flatnonzero(core | rest)
    N = N[:, at].tocsc()
    labels = connected_components(
        sparse.block_array([[None, N.T], [N, None]]) != 0, directed=False
    )[1][: len(at)]
    for label in np.unique(labels[rest[at]]):
        block, members = N[:, labels == label], at[labels == label]
        rows = np.unique(block.indices)
        require(
            len(rows) * len(members) <= MAX_ENTRIES // 20, "too many of its equations are dependent"
        )
        if (
            exact(np.vstack([block[rows].toarray(), constants[members]])).rank()
            > core[members].sum()
        ):
            return False
    return True


class Cone(NamedTuple):
    """A constraint on some rows s, or a norm or a square of them with a ``weight``."""

    kind: str
    rows: Any
    weight: float
    height: int
    source: int

    @staticmethod
    def all(file: File, rows: int, sources: int) -> list["Cone"]:
        kinds = file.whole("cones.kind", (None,), 0, len(CONES))
        sizes = file.whole("cones.size", kinds.shape, 1, rows + 1)
        heights = file.whole("cones.height", kinds.shape)
        weights = file.real("cones.weight", kinds.shape, 0)
        owners = file.whole("cones.source", kinds.shape, 0, sources)
        require(sizes.sum() == rows, "the cones do not cover the rows")
        cones = []
        for k, end, n, w, h, source in zip(
            kinds, sizes.cumsum(), sizes, weights.tolist(), heights, owners, strict=True
        ):
            fits = {
                "second-order": True,
                "norm": True,
                "semidefinite": 2 * n == h * (h + 1),
                "exponential": n == 3,
            }
            fits |= {"power": n == 3 and 0 < w < 1, "nuclear norm": h > 0 and n % h == 0}
            require(fits.get(CONES[k], n == 1), f"a {CONES[k]} cone has the wrong size")
            cones.append(Cone(CONES[k], np.arange(end - n, end), w, h, source))
        return cones

    def value(self, s: Any) -> Any:
        """At most this, or `NOTHING` unless s is proved to lie in the cone."""
        if self.kind in ("norm", "square"):
            return self.weight * (length(s) if self.kind == "norm" else s[0] * s[0])
        if self.kind == "nuclear norm":
            return self.weight * nuclear_norm(s.reshape(-1, self.height))
        is_settled = self.kind == "zero"  # By `Equations`.
        return ZERO if is_settled or self.holds(s) else NOTHING

    def cost(self, y: Any) -> Any:
        """The most that ``−yᵀs − value(s)`` can be, or `NOTHING`."""
        if self.kind == "zero" or (y == 0).all():
            return ZERO
        if self.kind == "square":
            return y[0] * y[0] / (4 * arb(self.weight))
        if self.kind in ("norm", "nuclear norm"):
            size = length(y) if self.kind == "norm" else spectral_norm(y.reshape(-1, self.height))
            return ZERO if size <= self.weight else NOTHING
        if self.kind == "exponential":  # The dual cones are these images of the cones.
            y = np.array([y[0] - y[1], -y[0], y[2]])
        elif self.kind == "power":
            y = y / np.array([arb(self.weight), 1 - arb(self.weight), 1])
        return ZERO if self.holds(y) else NOTHING

    def holds(self, s: Any) -> bool:
        if (s == 0).all():
            return True
        if self.kind == "semidefinite":  # The upper triangle by rows, times √2 off the diagonal.
            S, (i, j) = balls(np.zeros((self.height,) * 2)), np.triu_indices(self.height)
            S[i, j] = S[j, i] = np.where(i == j, s, s / arb(2).sqrt())
            return is_definite(S)
        if self.kind == "exponential":
            return bool(s[1] > 0 and s[1] * (s[0] / s[1]).exp() <= s[2])
        if self.kind == "power":
            share = arb(self.weight)
            return bool(
                s[0] > 0 and s[1] > 0 and s[0] ** share * s[1] ** (1 - share) >= s[2].abs_upper()
            )
        return bool(s[0] >= length(s[1:]))  # On one row, this is s ≥ 0.


CONES = (
    "zero",
    "nonnegative",
    "second-order",
    "semidefinite",
    "exponential",
    "power",
    "norm",
    "square",
    "nuclear norm",
)


class BuiltIn:
    """gengm's own penalties: h is ``g(A) + Σ h_k(T)``.

    For step 2, split G into parts with ``h_k(T) + ⟨S G_k, T⟩ ≥ −c_k``, and take U with
    ``g(A) ≥ ⟨U, A⟩ − c``. B is first refitted where a part must vanish, and S is lowered until it
    fits.
    """

    def __init__(self, file: File) -> None:
        self.groups = [f := Likelihood(file)]
        self.A, self.T = file.real("precision", (f.q, f.q)), file.real("direct_links", (f.q, f.p))
        self.U = file.real("witness.U", (f.q, f.q))
        self.free = file.get("witness.free", (f.q, f.p), "b", True)
        self.g, self.h = Entrywise(file, "lam.", self.A.shape), list[Any]()
        require(
            all((m == m.T).all() for m in (self.A, *self.g.arrays)), "an array is not symmetric"
        )
        require(f.known is None or (f.known == self.A).all(), "the precision is not the known one")
        while not self.h or f"mu.{len(self.h)}.kind" in file:
            kind = str(file.get((prefix := f"mu.{len(self.h)}.") + "kind", (), "U"))
            require(kind in KINDS, f"it has a penalty of the unknown kind {kind[:20]!r}")
            self.h.append(KINDS[kind](file, prefix, self.T.shape))

    def describe(self) -> list[str]:
        terms = [("precision", self.g), *(("links", h) for h in self.h if self.T.size)]
        return [self.groups[0].describe(), *(f"on the {name}, {h.describe()}" for name, h in terms)]

    def objective(self) -> Any:
        """f + h at the point."""
        smooth = self.groups[0].value(balls(self.A), balls(self.T))
        return smooth + self.g.value(self.A) + sum(h.value(self.T) for h in self.h)

    def bound(self) -> Any:
        """The lower bound that the witness gives."""
        (f,), (first, *others) = self.groups, self.h
        B, parts, free = balls(f.B), [h.claimed() for h in others], first.free(self.free)
        held = sum(parts, balls(0 * self.T))
        for i in np.flatnonzero((free >= 0).any(axis=1)):
            B[i] += self.refit(B[[i]], f.Syx[[i]] - held[[i]] / 2, free[i], not others)
        parts.insert(0, first.exact(2 * (f.Syx - f.times_M(B)) - held, free))
        s = np.clip(f.s, 0, 1)
        for h, part in zip(self.h, parts, strict=True):
            s = np.minimum(s, [shrinkage(worst) for worst in h.overshoot(part)])
        cost = sum(h.cost(balls(s)[:, None] * part) for h, part in zip(self.h, parts, strict=True))
        if f.known is not None:
            return f.least(B, s, 0) + self.g.value(self.A) - cost
        U = -self.g.feasible(-(np.triu(self.U) + np.triu(self.U, 1).T))
        return f.least(B, s, U) - cost - self.g.cost(balls(-U))

    def refit(self, b: Any, target: Any, labels: Any, alone: bool) -> Any:
        """The change to b, as balls, that makes ``target − bM`` vanish along each direction."""
        (f,), directions = self.groups, np.unique(labels[labels >= 0])
        require(len(directions) * f.p <= MAX_ENTRIES, "too many of its links are unpenalised")
        N = (directions[:, None] == labels).astype(float)
        for attempt in range(2):
            NM = matrix(f.times_M(balls(N)))
            left = matrix(N) * matrix(target.T) - NM * matrix(b.T)
            try:
                return array(
                    (NM * matrix(N.T)).solve(left, algorithm="precond").transpose() * matrix(N)
                )[0]
            except ZeroDivisionError:  # Directions that depend exactly on others can be left out.
                if attempt or not alone or not f.has_rows or f.shift:
                    break
                used = N.any(axis=0)
                rows = np.vstack(
                    [f.rows[:, used], f.L.tocsc()[:, used].toarray()[: f.p * bool(f.w)]]
                )
                reduced, rank = (exact(rows) * exact(N[:, used].T)).rref()
                pivots = [
                    next(j for j, value in enumerate(row) if value)
                    for row in reduced.tolist()[:rank]
                ]
                N = N[pivots]
        return NOTHING


class Norm:
    """What the terms share: weights, of which an infinite one is a known zero.

    The first term takes the slope that the others leave. Those claim theirs in the file.
    """

    def __init__(self, file: File, prefix: str, shape: Any) -> None:
        self.shape, self.weights = shape, file.real(prefix + "weights", shape, 0, limit=True)
        self.finite = np.where(self.weights < np.inf, self.weights, 0.0)
        if prefix not in ("lam.", "mu.0.") and not isinstance(self, Fused):
            self.slope = file.real(prefix.replace("mu", "witness") + "slope", shape)

    def describe(self) -> str:
        sizes = np.unique(self.finite[self.finite > 0])
        weights = " to ".join(f"{size:g}" for size in sizes[[0, -1][: len(sizes)]]) or "0"
        zeros = f" and {np.isinf(self.weights).sum()} known zeros" * bool(
            np.isinf(self.weights).any()
        )
        return f"a penalty of the kind {type(self).__name__}, with weights of {weights}{zeros}"

    def weighted(self, T: Any) -> Any:
        require(not T[self.weights == np.inf].any(), "a known zero of the point is not zero")
        return balls(self.finite) * T

    def per_weight(self, G: Any) -> Any:
        """G over the weights. A zero weight takes no slope, and an infinite one takes any."""
        ratio = G / np.where(self.finite > 0, self.finite, 1.0)
        ratio[self.weights == np.inf] = ZERO
        ratio[(self.weights == 0) & ~(G == 0)] = NOTHING
        return ratio

    def claimed(self) -> Any:
        return balls(self.slope)

    def free(self, wanted: Any) -> Any:
        """Directions along which the slope is made zero: a label for each entry, or −1."""
        return np.where(wanted, np.arange(self.shape[1]), -1)

    def exact(self, G: Any, free: Any) -> Any:
        return np.where(free >= 0, ZERO, G)

    def cost(self, G: Any) -> Any:
        return ZERO


class Entrywise(Norm):
    """Σ weights·|T|, with lower ≤ T ≤ upper."""

    def __init__(self, file: File, prefix: str, shape: Any) -> None:
        super().__init__(file, prefix, shape)
        ends = (file.real(prefix + end, shape, limit=True) for end in ("lower", "upper"))
        self.arrays = _, self.lower, self.upper = self.weights, *ends

    def describe(self) -> str:
        bounds = np.isfinite(self.lower).sum() + np.isfinite(self.upper).sum()
        return super().describe() + f", under {bounds} bounds" * bool(bounds)

    def value(self, T: Any) -> Any:
        require(((self.lower <= T) & (self.upper >= T)).all(), "the point is out of bounds")
        return total(self.weighted(np.abs(T)))

    def feasible(self, G: Any) -> Any:
        up, down = (
            np.where(np.isinf(end), self.weights, np.inf) for end in (self.upper, self.lower)
        )
        return np.clip(G, -up, down)

    def overshoot(self, G: Any) -> Any:
        """Only a pull towards an infinite bound must shrink. Any other has a finite `cost`."""
        pulls = (-G, self.upper), (G, self.lower)
        limited = [np.where(np.isinf(end) & ~(pull <= 0), pull, ZERO) for pull, end in pulls]
        return np.hstack([self.per_weight(pull) for pull in limited])

    def cost(self, G: Any) -> Any:
        """The most that −⟨G, T⟩ − h(T) can be, at a finite bound or at zero."""
        gains = []
        for end in (self.lower, self.upper, 0 * self.finite):
            at = np.clip(np.where(np.isinf(end), 0, end), self.lower, self.upper) * (
                self.weights < np.inf
            )
            gains.append(-G * at - balls(self.finite) * np.abs(at))
        return total(
            np.array([a.max(b).max(c) for a, b, c in zip(*map(np.ravel, gains), strict=True)])
        )


class Group(Norm):
    """The sum over groups of columns of ‖weights∘T‖."""

    def __init__(self, file: File, prefix: str, shape: Any) -> None:
        super().__init__(file, prefix, shape)
        self.labels = np.unique(file.whole(prefix + "groups", shape[1:]), return_inverse=True)[1]

    def norms(self, M: Any) -> Any:
        squares = balls(np.zeros(M.shape[1]))
        np.add.at(squares, self.labels, (M * M).sum(axis=0))
        return np.array([square.abs_upper().sqrt() for square in squares])

    def value(self, T: Any) -> Any:
        return total(self.norms(self.weighted(T)))

    def overshoot(self, G: Any) -> Any:
        return [self.norms(self.per_weight(G))] * len(G)


class Nuclear(Norm):
    """The sum of the singular values of weights∘T."""

    def value(self, T: Any) -> Any:
        return nuclear_norm(self.weighted(T))

    def overshoot(self, G: Any) -> Any:
        return [[spectral_norm(self.per_weight(G))]] * len(G)


class Fused(Norm):
    """Σ weights·|T[:, a] − T[:, b]|. It holds the slope that flows within ±weights carry away."""

    def __init__(self, file: File, prefix: str, shape: Any) -> None:
        self.a, self.b = file.whole(prefix + "edges", (2, None), 0, shape[1])
        super().__init__(file, prefix, (shape[0], len(self.a)))
        self.flow = file.real(prefix.replace("mu", "witness") + "flows", self.shape)
        self.shape = shape

    def value(self, T: Any) -> Any:
        require((self.weights < np.inf).all(), "an edge has an infinite weight")
        return total(self.weights * np.abs(balls(T[:, self.a]) - T[:, self.b]))

    def flows(self) -> Any:
        return balls(self.flow * (self.weights > 0))

    def claimed(self) -> Any:
        out = balls(np.zeros(self.shape))
        np.add.at(out, (ALL, self.a), self.flows())
        np.subtract.at(out, (ALL, self.b), self.flows())
        return out

    def free(self, wanted: Any) -> Any:
        p = self.shape[1]
        graphs = (
            sparse.coo_array((row[row > 0], (self.a[row > 0], self.b[row > 0])), (p, p))
            for row in self.weights
        )
        return np.array([connected_components(graph, directed=False)[1] for graph in graphs])

    def exact(self, G: Any, free: Any) -> Any:
        return G

    def overshoot(self, G: Any) -> Any:
        """What the flows miss sums to zero on each component, so a spanning tree can carry it."""
        missed = np.abs(G - self.claimed()).sum(axis=1, keepdims=True)
        return self.per_weight((np.abs(self.flows()) + missed) * (self.weights > 0))


KINDS: dict[str, Any] = {"entrywise": Entrywise, "group": Group, "nuclear": Nuclear, "fused": Fused}


def require(condition: Any, reason: str) -> None:
    if not condition:
        raise Refused(f"{reason}.")


def balls(values: Any) -> Any:
    return np.frompyfunc(arb, 1, 1)(values)


def matrix(values: Any) -> Any:
    return arb_mat(len(values), values.shape[1], values.ravel().tolist())


def array(M: Any) -> Any:
    return np.array(M.entries(), dtype=object).reshape(M.nrows(), M.ncols())


def exact(values: Any) -> Any:
    return fmpq_mat([[fmpq(*v.as_integer_ratio()) for v in row] for row in values.tolist()])


def total(values: Any) -> Any:
    return sum(values.flat, ZERO)


def times(M: Any, x: Any) -> Any:
    """A sparse matrix times a vector of balls."""
    M, product = M.tocoo(), balls(np.zeros(M.shape[0]))
    np.add.at(product, M.row, M.data * x[M.col])
    return product


def above(values: Any) -> Any:
    """Doubles that are at least the sizes of balls."""
    sizes = np.array([float(value.abs_upper()) for value in values])
    return np.where(
        values == 0, 0.0, np.nan_to_num(sizes, nan=np.inf, posinf=np.inf) * (1 + 2 * EPS) + 1e-300
    )


def length(values: Any) -> Any:
    """At least the Euclidean norm."""
    return values[0].abs_upper() if len(values) == 1 else total(values * values).abs_upper().sqrt()


def nuclear_norm(M: Any) -> Any:
    """At least that norm: the sizes of some matrices of rank one, plus all that they leave."""
    left, values, right = np.linalg.svd(M.astype(float), full_matrices=False)
    left, right = balls(left * values), balls(right)
    sizes = [length(a) * length(b) for a, b in zip(left.T, right, strict=True)]
    return sum(sizes, total(np.abs(M - array(matrix(left) * matrix(right)))))


def spectral_norm(M: Any) -> Any:
    """At least the largest singular value: that of the nearest doubles, plus all that they miss."""
    M = M if len(M) <= M.shape[1] else M.T
    near = np.nan_to_num(M.astype(float))
    guess, near = np.linalg.norm(near, 2) * (1 + 1e-13) + 1e-100, balls(near)
    room = balls(guess * np.eye(len(M))) * guess - array(matrix(near) * matrix(near.T))
    return guess + length((M - near).ravel()) if is_definite(room) else NOTHING


def shrinkage(ratios: Any) -> float:
    """A factor that brings all of ``ratios`` down to 1."""
    if not all(ratio.is_finite() for ratio in ratios):
        return 0.0
    worst = max([1.0, *(float(ratio.abs_upper()) for ratio in ratios if not ratio <= 1)])
    return 1.0 if all(ratio <= 1 for ratio in ratios) else (1 - 1e-15) / worst


def whitened(M: Any) -> tuple[Any, Any]:
    """N M Nᵀ for a triangular N that brings it near the identity, and the diagonal of N."""
    N = np.tril(np.nan_to_num(np.linalg.inv(np.linalg.cholesky(M.astype(float)))))
    return matrix(N) * matrix(M) * matrix(N.T), balls(N.diagonal())


def is_definite(M: Any) -> bool:
    """Whether some N M Nᵀ is strictly diagonally dominant. M is symmetric, within its balls."""
    try:
        near_one = array(whitened(M)[0])
    except np.linalg.LinAlgError:
        return False
    return all(2 * near_one.diagonal() > np.abs(near_one).sum(axis=1))


def log_det(M: Any) -> Any:
    """Of a definite matrix. Elimination would widen its balls greatly, were it not whitened."""
    near_one, diagonal = whitened(M)
    return near_one.det().log() - 2 * sum(entry.log() for entry in diagonal)


if __name__ == "__main__":
    try:
        print(check(load(sys.argv[1])))
    except Refused as reason:
        sys.exit(f"Refused: {reason}")
