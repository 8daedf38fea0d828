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
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Mapping
from os import PathLike
from typing import NamedTuple

import numpy as np
from flint import arb, arb_mat, ctx, fmpq, fmpq_mat
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import splu

Balls = NDArray[np.object_]  # Each entry is an `arb`: a midpoint and a radius.
Doubles = NDArray[np.floating]
Integers = NDArray[np.intp]
Mask = NDArray[np.bool_]
Numbers = Balls | Doubles
Shape = tuple[int | None, ...]  # `None` is any length.

BITS = 400
MAX_BYTES = 400_000_000  # Of all the arrays, unpacked.
MAX_ENTRIES = 20_000_000  # Of any one matrix that the check has to build.
MAX_RATIONALS = MAX_ENTRIES // 20  # Of one whose rank it has to find exactly.
ZERO = arb(0)
NOTHING = arb("nan")  # What is not proved.
EPS = 2.0**-52
# These are more than underflow can take from a few doubles, and from a norm, which squares them.
UNDERFLOW, UNDERFLOW_IN_NORM = 1e-300, 1e-150
# The shares of its diagonal by which a matrix may be raised to make it semidefinite.
SHIFTS = 0.0, 1e-14, 1e-12, 1e-10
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
        if self.shift:
            lines.append(
                "This holds with the diagonal of L or the moments raised by a share of "
                f"{self.shift:.1e}."
            )
        return "\n".join(lines)


def load(path: str | PathLike[str]) -> dict[str, np.ndarray]:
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


def unpack(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> np.ndarray:
    """One array, unless its header claims more memory than it has bytes."""
    with archive.open(member) as stream:
        version = np.lib.format.read_magic(stream)
        require(version == (1, 0), "it is not an .npz file of plain arrays")
        shape, _, kind = np.lib.format.read_array_header_1_0(stream)
    # An empty array has no bytes, but its other sides may still size what is built from it.
    claimed = math.prod(max(side, 1) for side in shape) * max(kind.itemsize, 1)
    most = MAX_BYTES if 0 in shape else member.file_size
    require(claimed <= most, f"{member.filename!r} is cut short")
    with archive.open(member) as stream:
        return np.lib.format.read_array(stream, allow_pickle=False)


def check(arrays: Mapping[str, ArrayLike]) -> Interval:
    """The interval that the arrays of a proof establish."""
    file = File(arrays)
    version = file.whole("format", ())
    require(version in (1, 2, 3), "it is not of format 1, 2 or 3, which this checker reads")
    is_maximum = version == 3 and "form.c" in arrays and bool(file.get("maximize", (), "b"))
    with ONE_AT_A_TIME, np.errstate(all="ignore"):
        before, ctx.prec = ctx.prec, BITS
        try:
            problem = Compiled(file) if "form.c" in arrays else BuiltIn(file)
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
    interval = Interval(-upper, -lower, shift) if is_maximum else Interval(lower, upper, shift)
    aim = "maximise minus" if is_maximum else "minimise"
    lines = ("".join(filter(str.isprintable, line)) for line in problem.describe())
    interval.problem = "\n  ".join([f"The problem is to {aim} the sum of:", *lines])
    return interval


class File:
    """The arrays. Each is checked for its shape, its type and its range as it is read."""

    def __init__(self, arrays: Mapping[str, ArrayLike]) -> None:
        self.arrays = arrays
        self.read: set[str] = set()

    def __contains__(self, name: str) -> bool:
        return name in self.arrays

    def get(self, name: str, shape: Shape, kinds: str, spread: bool = False) -> np.ndarray:
        """An array of one of NumPy's ``kinds``. With ``spread``, a number or a row will do."""
        require(name in self.arrays, f"the array {name!r} is missing")
        self.read.add(name)
        value = np.asarray(self.arrays[name])
        is_typed = value.dtype.kind in kinds and (value.dtype.kind != "f" or value.itemsize == 8)
        require(is_typed, f"the array {name!r} has the wrong type, {value.dtype}")
        if spread and value.shape in ((), (1, shape[-1])):
            sides = [side or 0 for side in shape]
            require(math.prod(sides) <= MAX_ENTRIES, f"the array {name!r} is too large")
            value = np.broadcast_to(value, sides)
        fits = value.ndim == len(shape) and all(
            n in (None, m) for n, m in zip(shape, value.shape, strict=True)
        )
        require(fits, f"the array {name!r} has the shape {value.shape}, and needs {shape}")
        return value

    def real(
        self, name: str, shape: Shape, least: float = -math.inf, limit: bool = False
    ) -> Doubles:
        """Finite doubles from ``least`` up. A ``limit`` or a weight may be infinite, and spread."""
        value = self.get(name, shape, "f", limit).astype(float)
        require(limit or np.isfinite(value).all(), f"the array {name!r} is not finite")
        require(
            (value >= least).all(), f"the array {name!r} holds NaN, or a number below {least:g}"
        )
        return value

    def whole(self, name: str, shape: Shape, least: int = 0, end: int = 2**31) -> Integers:
        """Integers from ``least`` up to, but without, ``end``."""
        value = self.get(name, shape, "iu")
        require(((value >= least) & (value < end)).all(), f"the array {name!r} is out of range")
        return value.astype(np.intp)

    def matrix(self, name: str, shape: tuple[int, int]) -> sparse.coo_array:
        """A sparse matrix, from its rows, columns and values."""
        values = self.real(f"{name}.value", (None,))
        rows = self.whole(f"{name}.row", values.shape, 0, shape[0])
        columns = self.whole(f"{name}.column", values.shape, 0, shape[1])
        places = np.unique(rows * shape[1] + columns)
        require(len(places) == len(values), f"{name} repeats an entry")
        return sparse.coo_array((values, (rows, columns)), shape)


class Data(ABC):
    """The second moments of q responses and p predictors.

    The completed square of step 1 holds once ``spare`` is added to Syy.
    """

    q: int
    p: int
    Syy: Balls
    Syx: Balls
    spare: Balls | int

    @abstractmethod
    def describe(self) -> str: ...

    @abstractmethod
    def prepare(self) -> float:
        """Form the moments, and return the shift that makes them semidefinite."""

    @abstractmethod
    def times_Sxx(self, B: Balls) -> Balls: ...


class Rows(Data):
    """X and Y, whose moments are semidefinite as they are."""

    def __init__(self, file: File, prefix: str) -> None:
        self.X = file.real(prefix + "X", (None, None))
        self.Y = file.real(prefix + "Y", (len(self.X), None))
        require(self.Y.size > 0, "its data are empty, or too large")
        (self.n, self.q), self.p = self.Y.shape, self.X.shape[1]

    def describe(self) -> str:
        return f"{self.n} rows"

    def prepare(self) -> float:
        self.X_balls, Yt = matrix(self.X), matrix(self.Y.T)
        self.Syy = array(Yt * Yt.transpose()) / self.n
        self.Syx = array(Yt * self.X_balls) / self.n
        self.spare = 0
        return 0.0

    def times_Sxx(self, B: Balls) -> Balls:
        return array((self.X_balls * matrix(B.T)).transpose() * self.X_balls) / self.n


class Moments(Data):
    """Given moments. Rounding may have left them indefinite, which a larger Syy mends."""

    # The larger Syy is diagonal, with this many times the sums of the given one's rows. It counts
    # only by the square of I − S, so it may be generous.
    LARGER = 128

    def __init__(self, file: File, prefix: str) -> None:
        self.yx = file.real(prefix + "Syx", (None, None))
        self.q, self.p = self.yx.shape
        self.yy = file.real(prefix + "Syy", (self.q, self.q))
        self.xx = file.real(prefix + "Sxx", (self.p, self.p))
        require((self.yy == self.yy.T).all(), "Syy is not symmetric")

    def describe(self) -> str:
        return "given moments"

    def prepare(self) -> float:
        scale = np.sqrt(np.where(self.yy.diagonal() > 0, self.yy.diagonal(), 1.0))
        sums = np.abs(self.yy) @ (1 / scale) * scale  # As they would be with columns of one scale.
        larger = self.LARGER * sums if self.p else np.zeros(self.q)
        joint = np.block([[np.diag(larger), self.yx], [self.yx.T, self.xx]])
        shift = least_shift(sparse.coo_array(joint), "the matrix of moments")
        self.Sxx = matrix(balls(self.xx) + np.diag(balls(self.xx.diagonal()) * up_to(shift)))
        self.Syy, self.Syx = balls(self.yy), balls(self.yx)
        self.spare = np.diag(balls(larger) * (1 + up_to(shift))) - self.Syy
        return shift

    def times_Sxx(self, B: Balls) -> Balls:
        return array(matrix(B) * self.Sxx)


def least_shift(M: sparse.coo_array, name: str) -> float:
    """The first of `SHIFTS` that is proved to make M semidefinite."""
    require((M != M.T).nnz == 0, f"{name} is not symmetric")
    slack = 2 * balls(M.diagonal())
    np.subtract.at(slack, M.row, balls(np.abs(M.data)))
    if all(value >= 0 for value in slack):  # Diagonally dominant.
        return 0.0
    used = np.unique(M.row[M.data != 0])
    require(len(used) ** 2 <= MAX_ENTRIES, f"{name} is too large to factorise")
    part = balls(M.tocsr()[used][:, used].toarray())
    for shift in SHIFTS:
        if is_definite(part + np.diag(part.diagonal() * shift)):
            return shift
    raise Refused(f"{name} is not positive semidefinite.")


class Likelihood:
    """One group's f, and step 1 of the argument."""

    def __init__(self, file: File, prefix: str = "") -> None:
        self.data = Rows(file, prefix) if prefix + "X" in file else Moments(file, prefix)
        self.q, self.p = q, p = self.data.q, self.data.p
        require(0 < q * (q + p) <= MAX_ENTRIES, "its data are empty, or too large")
        self.eta = float(file.real(prefix + "eta", (), 0))
        self.beta = float(file.real(prefix + "beta", (), 1))
        self.L = file.matrix(prefix + "L", (p, p))
        if self.eta == 0:  # L is then no part of the problem, and need not be semidefinite.
            self.L.data[:] = 0.0
        self.known = None
        if prefix + "known_precision" in file:
            self.known = file.real(prefix + "known_precision", (q, q))
            require((self.known == self.known.T).all(), "the known precision is not symmetric")
        self.B = file.real(prefix + "witness.B", (q, p))
        self.s = file.real(prefix + "witness.s", (q,))
        self.w = max(float(file.real(prefix + "witness.w", ())), 0.0)
        if self.beta == 1 or self.eta == 0:  # The prior is its own tangent.
            self.w = self.eta

    def describe(self) -> str:
        size = f"{self.q} responses and {self.p} predictors"
        words = f"the likelihood of {size}, from {self.data.describe()}"
        if self.eta > 0:
            words += f", a prior with eta = {self.eta:g} and beta = {self.beta:g}"
        if self.known is not None:
            words += ", a known precision"
        return words

    def prepare(self) -> float:
        """Form the moments, and return the shift that makes them and L semidefinite."""
        shift = least_shift(self.L, "L")
        self.raised = balls(self.L.diagonal()) * up_to(shift)
        self.shift = max(shift, self.data.prepare())
        return self.shift

    def times_L(self, B: Balls) -> Balls:
        BL = B * self.raised
        np.add.at(BL.T, self.L.col, (B[:, self.L.row] * self.L.data).T)
        return BL

    def times_M(self, B: Balls) -> Balls:
        of_data = self.data.times_Sxx(B)
        return of_data + self.w * self.times_L(B) if self.w else of_data

    def slope(self, B: Balls) -> Balls:
        """G."""
        return 2 * (self.data.Syx - self.times_M(B))

    def value(self, A: Balls, T: Balls) -> arb:
        """f at the balls A and T."""
        require(is_definite(A), "the point's precision is not positive definite")
        data = self.data
        RT = array(matrix(A).solve(matrix(T), algorithm="precond")) if self.p else T
        u = total(RT * self.times_L(T)).abs_upper()
        smooth = total(data.Syy * A) + total(RT * data.times_Sxx(T)) + 2 * total(data.Syx * T)
        return smooth - log_det(A) + (self.eta * u ** arb(self.beta) if u != 0 else 0)

    def least(self, B: Balls, s: Doubles, U: Numbers | int) -> arb:
        """Step 3 without c: the least that ``f − ⟨SG, T⟩ + ⟨U, A⟩`` can be."""
        data, t, beta = self.data, ZERO, arb(self.beta)
        if self.beta > 1 and self.w > 0:
            t = (beta - 1) * self.eta * (self.w / (beta * self.eta)) ** (beta / (beta - 1))
        S, rest = balls(s)[:, None], 1 - balls(s)[:, None]
        mixed = rest * product(data.Syx, B.T) * S.T
        W = data.Syy - rest * (data.Syy + data.spare) * rest.T - mixed - mixed.T
        W = W - S * product(self.times_M(B), B.T) * S.T + U
        if self.known is not None:  # There is nothing to minimise.
            return total(W * self.known) - log_det(balls(self.known)) - t
        return log_det(W) + self.q - t if is_definite(W) else NOTHING


class Member(NamedTuple):
    """One group of a compiled model: its f with a weight, and where A and T stand in x.

    Each row of its B may move along each row of ``moves``.
    """

    f: Likelihood
    weight: float
    of_A: Integers
    of_T: Integers
    moves: Doubles

    @property
    def steps(self) -> int:
        """The number of those moves."""
        return self.f.q * len(self.moves)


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
        self.unit = file.real("form.unit", (n,), UNDERFLOW)
        self.names = file.get("terms.name", (None,), "U")
        self.texts = file.get("terms.text", self.names.shape, "U")
        self.cones = Cone.all(file, len(self.b), len(self.names))
        self.members: list[Member] = []
        end = 0
        for k, weight in enumerate(file.real("groups.weight", (None,), UNDERFLOW).tolist()):
            f = Likelihood(file, f"group.{k}.")
            start = end
            middle = start + (f.q * (f.q + 1) // 2 if f.known is None else 0)
            end = middle + f.q * f.p
            require(end <= n, "the form has too few columns for its groups")
            moves = file.real(f"group.{k}.witness.moves", (None, f.p))
            require(f.q * moves.size <= MAX_ENTRIES, "B moves in too many directions")
            of_A, of_T = np.arange(start, middle), np.arange(middle, end).reshape(f.q, f.p)
            self.members.append(Member(f, weight, of_A, of_T, moves))
        self.groups = [member.f for member in self.members]
        of_precisions = np.concatenate([[], *(member.of_A for member in self.members)])
        self.cancelled = np.setdiff1d(np.arange(n), of_precisions)  # Where step 2 fixes the slope.
        self.fixed = np.array([c.rows[0] for c in self.cones if c.kind == "zero"], np.intp)
        self.x, self.y = file.real("point", (n,)), file.real("witness.y", self.b.shape)
        steps = sum(member.steps for member in self.members)
        self.for_y = Equations(file, "lower.", len(self.y) + steps, len(self.cancelled))
        self.for_x = Equations(file, "upper.", n, len(self.fixed))

    def describe(self) -> list[str]:
        lines = []
        for member in self.members:
            words = member.f.describe()
            lines.append(words if member.weight == 1 else f"{member.weight:g} times {words}")
        for k, (name, text) in enumerate(zip(self.names, self.texts, strict=True)):
            counts = Counter(cone.kind for cone in self.cones if cone.source == k)
            cones = ", ".join(f"{counts[kind]} {kind}" for kind in sorted(counts))
            if text:
                lines.append(f"{name}: {text} [{cones or 'linear'}]")
            elif cones:
                lines.append(f"{name} [{cones}]")
        return [
            *lines,
            "The names and formulas are the author's word. The check is of their compiled arrays.",
        ]

    def objective(self) -> arb:
        """f + h on a ball that holds a feasible point."""
        N, b = self.M.tocsr()[self.fixed].T, self.b[self.fixed]
        residual = times(N.T, balls(self.x)) - b
        x = self.for_x.ball(self.x, N, 0 * abs(N), residual, b, np.ones(len(b), bool))
        if x is None:
            return NOTHING
        s, raw = self.b - times(self.M, x), x * self.unit
        of_cones = sum((cone.value(s[cone.rows]) for cone in self.cones), ZERO)
        value = total(self.c * x) + self.d + of_cones
        if not value.is_finite():
            return NOTHING
        for f, weight, of_A, of_T, _ in self.members:
            A = symmetric(raw[of_A], f.q) if f.known is None else balls(f.known)
            value += weight * f.value(A, raw[of_T])
        return value

    def bound(self) -> arb:
        """The lower bound, on balls that hold exact multipliers."""
        unknowns = self.multipliers()
        if unknowns is None:
            return NOTHING
        y, steps = np.split(unknowns, [len(self.y)])
        cost = sum((cone.cost(y[cone.rows]) for cone in self.cones), ZERO)
        value = self.d - total(self.b * y) - cost
        slope = (self.c + times(self.M.T, y)) / self.unit
        for member in self.members:
            f, weight = member.f, member.weight
            own, steps = np.split(steps, [member.steps])
            B = f.B + product(own.reshape(f.q, len(member.moves)), member.moves)
            U: Balls | int = 0
            if f.known is None:  # An entry off the diagonal stands in A twice.
                U = symmetric(slope[member.of_A], f.q) / (2 - np.eye(f.q)) / weight
            value += weight * f.least(B, f.s, U)
        return value

    def multipliers(self) -> Balls | None:
        """Balls that hold a y, and then steps of each B, which meet the equations of step 2."""
        n = len(self.c)
        residual, is_exact = self.c + times(self.M.T, balls(self.y)), np.ones(n, bool)
        blocks, errors = [self.M], [0 * abs(self.M)]
        for member in self.members:
            f, at, C = member.f, member.of_T, member.moves
            per_slope = balls(f.s)[:, None] * member.weight * self.unit[at]
            residual[at] = residual[at] + per_slope * f.slope(balls(f.B))
            is_exact[at] = False
            # A step of row i of B along a row of C changes row i of G.
            change = (per_slope[:, None] * -2 * f.times_M(balls(C))).ravel()
            middle = change.astype(float)
            where = np.arange(member.steps).repeat(f.p), at.repeat(len(C), axis=0).ravel()
            blocks.append(sparse.coo_array((middle, where), (member.steps, n)))
            errors.append(sparse.coo_array((above(change - middle), where), (member.steps, n)))
        at = self.cancelled
        N, error = sparse.vstack(blocks, "csr")[:, at], sparse.vstack(errors, "csr")[:, at]
        near = np.pad(self.y, (0, N.shape[0] - len(self.y)))
        return self.for_y.ball(near, N, error, residual[at], self.c[at], is_exact[at])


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

    def ball(
        self,
        u: Doubles,
        N: sparse.sparray,
        error: sparse.sparray,
        residual: Balls,
        constants: Doubles,
        is_exact: Mask,
    ) -> Balls | None:
        """Balls about ``u`` that hold a solution, or ``None``. The true N is within ``error`` of N.

        An equation that ``is_exact`` has no error, and its t is ± its entry of ``constants``.
        """
        size, left = sparse.csr_array(abs(N) + error), above(residual)
        size.eliminate_zeros()
        up = 1 + (sum(N.shape) + 8) * EPS  # It covers the rounding of any one sum below.
        core, radius = self.weight > 0, np.zeros(len(u))

        # The core is settled first.
        if core.any():
            rows = sparse.diags_array(self.scale * self.move)
            columns = sparse.diags_array(self.weight).tocsr()[:, core]
            doubts = (rows @ (error + 4 * EPS * size) @ columns).data
            sigma = math.sqrt(self.floor) / up - (up * np.linalg.norm(doubts) + UNDERFLOW_IN_NORM)
            if not (sigma > 0 and has_floor(sparse.csr_array(rows @ N @ columns), self.floor)):
                return None
            missed = up * (np.linalg.norm((self.weight * left)[core]) + UNDERFLOW_IN_NORM)
            radius = missed / sigma * up * self.scale * self.move

        # Each owner then settles its own equation, whatever the core's move has added to it.
        owned = np.flatnonzero(self.owner >= 0)
        owners = self.owner[owned]
        entries = (abs(N) - error).tocsr()[owners, owned] if len(owned) else np.ones(0)
        stand_alone = (np.diff(size.indptr)[owners] == 1).all()
        if core[owned].any() or not stand_alone or not (entries > 0).all():
            return None
        needed = (left + size.T @ radius)[owned]
        radius[owners] += up * up * needed / entries + np.where(needed > 0, UNDERFLOW, 0.0)

        # Any other equation says 0 = 0, or must follow from the core.
        active = (u != 0) | (radius > 0)
        says_something = (left > 0) | (size.T @ active.astype(float) > 0)
        rest = ~core & (self.owner < 0) & says_something
        if (rest & ~is_exact).any():
            return None
        if not follow(N.tocsr()[active], constants, core & is_exact, rest):
            return None
        return balls(u, radius) if np.isfinite(radius).all() else None


def has_floor(N: sparse.csr_array, floor: float) -> bool:
    """Whether NᵀN has no eigenvalue below ``floor``.

    That is so if ``NᵀN − 1.5·floor`` is within ``floor/2`` of a semidefinite matrix.
    """
    entries = min((np.diff(N.indptr) ** 2.0).sum(), N.shape[1] ** 2)
    require(entries <= 2 * MAX_ENTRIES, "its equations are too dense")
    shifted = sparse.csc_array(N.T @ N - 1.5 * floor * sparse.eye_array(N.shape[1]))
    longest, size = np.bincount(N.indices).max(initial=0), size_of_square(N)
    dominance = (2 * shifted.diagonal() - abs(shifted).sum(axis=1)).min()  # Gershgorin's bound.
    if dominance + floor / 2 > 2 * EPS * (longest + N.shape[1] + 4) * size:
        return True
    try:  # CᵀC is semidefinite whatever C is, so the factorisation needs no trust.
        lu = splu(shifted, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
    except RuntimeError:
        return False
    C = sparse.csc_array(sparse.diags_array(lu.U.diagonal() ** -0.5) @ lu.U[:, lu.perm_c])
    rounding = (longest + 4) * size + (np.diff(C.indptr).max() + 4) * size_of_square(C)
    distance = abs(C.T @ C - shifted).sum(axis=1).max() + EPS * (rounding + floor)
    return bool(1.01 * distance + UNDERFLOW_IN_NORM < floor / 2)  # 1.01 is for its own rounding.


def size_of_square(M: sparse.sparray) -> float:
    """The largest sum of a row of ``|M|ᵀ|M|``, to which the rounding in MᵀM is proportional."""
    return (abs(M).T @ abs(M).sum(axis=1)).max()


def follow(N: sparse.csr_array, constants: Doubles, core: Mask, rest: Mask) -> bool:
    """Whether the equations ``rest`` are exact combinations of the independent ones, ``core``."""
    if not rest.any():
        return True
    at = np.flatnonzero(core | rest)
    N = N[:, at].tocsc()
    shares_unknown = sparse.block_array([[None, N.T], [N, None]]) != 0
    labels = connected_components(shares_unknown, directed=False)[1][: len(at)]
    for label in np.unique(labels[rest[at]]):
        block, members = N[:, labels == label], at[labels == label]
        rows = np.unique(block.indices)
        size = len(rows) * len(members)
        require(size <= MAX_RATIONALS, "too many of its equations are dependent")
        rank = exact(np.vstack([block[rows].toarray(), constants[members]])).rank()
        if rank > core[members].sum():
            return False
    return True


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
    "sorted norm",
)


class Cone(NamedTuple):
    """A constraint on some rows s, or a norm or a square of them with a ``weight``."""

    kind: str
    rows: Integers
    weight: float
    height: int
    source: int
    profile: Doubles | None = None  # A sorted norm's weights, for its largest entry first.

    @staticmethod
    def all(file: File, rows: int, sources: int) -> list["Cone"]:
        kinds = file.whole("cones.kind", (None,), 0, len(CONES))
        sizes = file.whole("cones.size", kinds.shape, 1, rows + 1)
        heights = file.whole("cones.height", kinds.shape)
        weights = file.real("cones.weight", kinds.shape, 0)
        origins = file.whole("cones.source", kinds.shape, 0, sources)
        require(sizes.sum() == rows, "the cones do not cover the rows")
        cones, start = list[Cone](), 0
        columns = (values.tolist() for values in (kinds, sizes, weights, heights, origins))
        for kind, size, weight, height, source in zip(*columns, strict=True):
            cone = Cone(CONES[kind], np.arange(start, start + size), weight, height, source)
            require(cone.is_well_formed(), f"a {cone.kind} cone has the wrong size")
            if cone.kind == "sorted norm":
                profile = file.real(f"cones.profile.{len(cones)}", (size,), 0)
                cone = cone._replace(profile=np.sort(profile)[::-1])
            cones.append(cone)
            start += size
        return cones

    def is_well_formed(self) -> bool:
        size, height = len(self.rows), self.height
        if self.kind == "semidefinite":
            return 2 * size == height * (height + 1)
        if self.kind == "nuclear norm":
            return height > 0 and size % height == 0
        if self.kind == "exponential":
            return size == 3
        if self.kind == "power":
            return size == 3 and 0 < self.weight < 1
        return size == 1 or self.kind in ("second-order", "norm", "sorted norm")

    def value(self, s: Balls) -> arb:
        """At most this, or `NOTHING` unless s is proved to lie in the cone."""
        if self.kind == "norm":
            return self.weight * length(s)
        if self.kind == "square":
            return self.weight * (s[0] * s[0])
        if self.kind == "nuclear norm":
            return self.weight * nuclear_norm(s.reshape(-1, self.height))
        if self.profile is not None:
            return self.weight * total(balls(self.profile) * falling(s))
        is_settled = self.kind == "zero"  # By `Equations`.
        return ZERO if is_settled or self.holds(s) else NOTHING

    def cost(self, y: Balls) -> arb:
        """The most that ``−yᵀs − value(s)`` can be, or `NOTHING`."""
        if self.kind == "zero" or (y == 0).all():
            return ZERO
        if self.kind == "square":
            return y[0] * y[0] / (4 * arb(self.weight))
        if self.kind in ("norm", "nuclear norm"):
            size = length(y) if self.kind == "norm" else spectral_norm(y.reshape(-1, self.height))
            return ZERO if size <= self.weight else NOTHING
        if self.profile is not None:  # No k entries together may exceed the k largest weights.
            spare = np.cumsum(self.weight * balls(self.profile) - falling(y))
            return ZERO if all(left >= 0 for left in spare) else NOTHING
        if self.kind == "exponential":  # The dual cones are these images of the cones.
            y = np.array([y[0] - y[1], -y[0], y[2]])
        elif self.kind == "power":
            y = y / np.array([arb(self.weight), 1 - arb(self.weight), 1])
        return ZERO if self.holds(y) else NOTHING

    def holds(self, s: Balls) -> bool:
        if (s == 0).all():
            return True
        if self.kind == "semidefinite":  # The upper triangle by rows, times √2 off the diagonal.
            i, j = np.triu_indices(self.height)
            return is_definite(symmetric(np.where(i == j, s, s / arb(2).sqrt()), self.height))
        if self.kind == "exponential":
            return bool(s[1] > 0 and s[1] * (s[0] / s[1]).exp() <= s[2])
        if self.kind == "power":
            share = arb(self.weight)
            if s[2] == 0:
                return bool(s[0] >= 0 and s[1] >= 0)
            return bool(
                s[0] > 0 and s[1] > 0 and s[0] ** share * s[1] ** (1 - share) >= s[2].abs_upper()
            )
        return bool(s[0] >= length(s[1:]))  # On one row, this is s ≥ 0.


class BuiltIn:
    """gengm's own penalties: h is ``g(A) + Σ h_k(T)``.

    For step 2, split G into parts with ``h_k(T) + ⟨S G_k, T⟩ ≥ −c_k``, and take U with
    ``g(A) ≥ ⟨U, A⟩ − c``. B is first refitted where a part must vanish, and S is lowered until it
    fits.
    """

    def __init__(self, file: File) -> None:
        self.f = f = Likelihood(file)
        self.groups = [f]
        self.A, self.T = file.real("precision", (f.q, f.q)), file.real("direct_links", (f.q, f.p))
        self.U = file.real("witness.U", (f.q, f.q))
        self.free = file.get("witness.free", (f.q, f.p), "b", spread=True)
        self.g = g = Entrywise(file, "lam.", (f.q, f.q), witness=None)
        is_symmetric = all((M == M.T).all() for M in (self.A, g.weights, g.lower, g.upper))
        require(is_symmetric, "an array is not symmetric")
        require(f.known is None or (f.known == self.A).all(), "the precision is not the known one")
        self.h = [self.term(file, 0)]
        while f"mu.{len(self.h)}.kind" in file:
            self.h.append(self.term(file, len(self.h)))

    def term(self, file: File, k: int) -> "Norm":
        kind = str(file.get(f"mu.{k}.kind", (), "U"))
        require(kind in KINDS, f"it has a penalty of the unknown kind {kind[:20]!r}")
        has_witness = k > 0 or kind == "fused"
        witness = f"witness.{k}." if has_witness else None
        return KINDS[kind](file, f"mu.{k}.", (self.f.q, self.f.p), witness)

    def describe(self) -> list[str]:
        lines = [self.f.describe(), f"on the precision, {self.g.describe()}"]
        if self.T.size:
            lines += [f"on the links, {h.describe()}" for h in self.h]
        return lines

    def objective(self) -> arb:
        """f + h at the point."""
        smooth = self.f.value(balls(self.A), balls(self.T))
        return smooth + self.g.value(self.A) + sum(h.value(self.T) for h in self.h)

    def bound(self) -> arb:
        """The lower bound that the witness gives."""
        f, (first, *others) = self.f, self.h
        # The other terms claim their parts of G, and the first takes the rest.
        claims = [h.claimed() for h in others]
        held = sum(claims, zeros(self.T.shape))
        B, free = balls(f.B), first.free(self.free)
        for i in np.flatnonzero((free >= 0).any(axis=1)):
            B[i] += self.refit(B[[i]], f.data.Syx[[i]] - held[[i]] / 2, free[i])
        parts = [first.exact(f.slope(B) - held, free), *claims]

        s = np.clip(f.s, 0, 1)
        for h, part in zip(self.h, parts, strict=True):
            s = np.minimum(s, [shrinkage(ratios) for ratios in h.overshoot(part)])
        cost = sum(h.cost(balls(s)[:, None] * part) for h, part in zip(self.h, parts, strict=True))
        if f.known is not None:  # g is a constant.
            return f.least(B, s, 0) + self.g.value(self.A) - cost
        U = -self.g.feasible(-(np.triu(self.U) + np.triu(self.U, 1).T))
        return f.least(B, s, U) - cost - self.g.cost(balls(-U))

    def refit(self, b: Balls, target: Balls, labels: Integers) -> Balls | arb:
        """The change to the row b that makes ``target − bM`` vanish along each direction."""
        f, directions = self.f, np.unique(labels[labels >= 0])
        require(len(directions) * f.p <= MAX_ENTRIES, "too many of its links are unpenalised")
        N = (directions[:, None] == labels).astype(float)
        change = self.change_along(N, b, target)
        # Where the target is Syx itself, it depends exactly as the directions do.
        if change is None and len(self.h) == 1 and isinstance(f.data, Rows) and not f.shift:
            used = N.any(axis=0)
            rows = f.data.X[:, used]
            if f.w:
                rows = np.vstack([rows, f.L.tocsc()[:, used].toarray()])
            change = self.change_along(N[independent(exact(rows) * exact(N[:, used].T))], b, target)
        return NOTHING if change is None else change

    def change_along(self, N: Doubles, b: Balls, target: Balls) -> Balls | None:
        """`refit` along the rows of N, or ``None`` unless they are proved independent."""
        NM = matrix(self.f.times_M(balls(N)))
        left = matrix(N) * matrix(target.T) - NM * matrix(b.T)
        try:
            steps = (NM * matrix(N.T)).solve(left, algorithm="precond")
        except ZeroDivisionError:
            return None
        return array(steps.transpose() * matrix(N))[0]


class Norm(ABC):
    """What the terms share: weights, of which an infinite one is a known zero.

    The term's arrays begin with ``prefix``, and those of its part of G with ``witness``. The first
    term takes the slope that the others leave, and so needs none.
    """

    def __init__(
        self, file: File, prefix: str, shape: tuple[int, int], witness: str | None
    ) -> None:
        self.shape, self.weights = shape, file.real(prefix + "weights", shape, 0, limit=True)
        self.finite = np.where(self.weights < np.inf, self.weights, 0.0)
        if witness is not None:
            self.slope = file.real(witness + "slope", shape)

    @abstractmethod
    def value(self, T: Doubles) -> arb: ...

    @abstractmethod
    def overshoot(self, G: Balls) -> Iterable[Balls]:
        """For each row of G, some ratios. The term holds that row if they are at most 1 in size."""

    def describe(self) -> str:
        sizes = np.unique(self.finite[self.finite > 0])
        weights = f"{sizes[0]:g}" if len(sizes) else "0"
        if len(sizes) > 1:
            weights += f" to {sizes[-1]:g}"
        words = f"a penalty of the kind {type(self).__name__}, with weights of {weights}"
        known = np.isinf(self.weights).sum()
        return f"{words} and {known} known zeros" if known else words

    def weighted(self, T: Doubles) -> Balls:
        require(not T[self.weights == np.inf].any(), "a known zero of the point is not zero")
        return balls(self.finite) * T

    def per_weight(self, G: Balls) -> Balls:
        """G over the weights. A zero weight takes no slope, and an infinite one takes any."""
        ratio = G / np.where(self.finite > 0, self.finite, 1.0)
        ratio[self.weights == np.inf] = ZERO
        ratio[(self.weights == 0) & ~(G == 0)] = NOTHING
        return ratio

    def claimed(self) -> Balls:
        """The part of G that the witness gives this term."""
        return balls(self.slope)

    def free(self, wanted: Mask) -> Integers:
        """Directions along which the slope is made zero: a label for each entry, or −1."""
        return np.where(wanted, np.arange(self.shape[1]), -1)

    def exact(self, G: Balls, free: Integers) -> Balls:
        """G, with a true zero in place of each ball that the refit is known to make zero."""
        return np.where(free >= 0, zeros(G.shape), G)

    def cost(self, G: Balls) -> arb:
        """c_k, for a G that does not overshoot."""
        return ZERO


class Entrywise(Norm):
    """Σ weights·|T|, with lower ≤ T ≤ upper."""

    def __init__(
        self, file: File, prefix: str, shape: tuple[int, int], witness: str | None
    ) -> None:
        super().__init__(file, prefix, shape, witness)
        self.lower = file.real(prefix + "lower", shape, limit=True)
        self.upper = file.real(prefix + "upper", shape, limit=True)

    def describe(self) -> str:
        bounds = np.isfinite(self.lower).sum() + np.isfinite(self.upper).sum()
        return f"{super().describe()}, under {bounds} bounds" if bounds else super().describe()

    def value(self, T: Doubles) -> arb:
        require(((self.lower <= T) & (self.upper >= T)).all(), "the point is out of bounds")
        return total(self.weighted(np.abs(T)))

    def feasible(self, G: Doubles) -> Doubles:
        """The nearest slope that does not overshoot."""
        up = np.where(np.isinf(self.upper), self.weights, np.inf)
        down = np.where(np.isinf(self.lower), self.weights, np.inf)
        return np.clip(G, -up, down)

    def overshoot(self, G: Balls) -> Balls:
        """Only a pull towards an infinite bound must shrink. Any other has a finite `cost`."""
        ratios = []
        for pull, end in ((-G, self.upper), (G, self.lower)):
            counts = np.isinf(end) & ~(pull <= 0)  # A ball about zero counts too.
            ratios.append(self.per_weight(np.where(counts, pull, zeros(G.shape))))
        return np.hstack(ratios)

    def cost(self, G: Balls) -> arb:
        """The most that −⟨G, T⟩ − h(T) can be, at a finite bound or at zero."""
        gains = []
        for end in (self.lower, self.upper, np.zeros(self.shape)):
            at = np.clip(np.where(np.isinf(end), 0, end), self.lower, self.upper)
            at = at * (self.weights < np.inf)  # A known zero stays there.
            gains.append((-G * at - balls(self.finite) * np.abs(at)).ravel())
        return sum((a.max(b).max(c) for a, b, c in zip(*gains, strict=True)), ZERO)


class Group(Norm):
    """The sum over groups of columns of ‖weights∘T‖."""

    def __init__(
        self, file: File, prefix: str, shape: tuple[int, int], witness: str | None
    ) -> None:
        super().__init__(file, prefix, shape, witness)
        self.labels = np.unique(file.whole(prefix + "groups", shape[1:]), return_inverse=True)[1]

    def norms(self, M: Balls) -> Balls:
        squares = zeros(M.shape[1:])
        np.add.at(squares, self.labels, (M * M).sum(axis=0))
        return np.array([square.abs_upper().sqrt() for square in squares])

    def value(self, T: Doubles) -> arb:
        return total(self.norms(self.weighted(T)))

    def overshoot(self, G: Balls) -> list[Balls]:
        return [self.norms(self.per_weight(G))] * len(G)


class Nuclear(Norm):
    """The sum of the singular values of weights∘T."""

    def value(self, T: Doubles) -> arb:
        return nuclear_norm(self.weighted(T))

    def overshoot(self, G: Balls) -> list[Balls]:
        return [np.array([spectral_norm(self.per_weight(G))])] * len(G)


class Fused(Norm):
    """Σ weights·|T[:, a] − T[:, b]|. It holds the slope that flows within ±weights carry away."""

    def __init__(
        self, file: File, prefix: str, shape: tuple[int, int], witness: str | None
    ) -> None:
        self.a, self.b = file.whole(prefix + "edges", (2, None), 0, shape[1])
        by_edge = shape[0], len(self.a)
        super().__init__(file, prefix, by_edge, witness=None)  # Its witness is flows, not a slope.
        self.flow = file.real(f"{witness}flows", by_edge)
        self.shape = shape

    def value(self, T: Doubles) -> arb:
        require((self.weights < np.inf).all(), "an edge has an infinite weight")
        return total(self.weights * np.abs(balls(T[:, self.a]) - T[:, self.b]))

    def flows(self) -> Balls:
        return balls(np.where(self.weights > 0, self.flow, 0.0))

    def claimed(self) -> Balls:
        """What flows out of each entry."""
        out = zeros(self.shape)
        np.add.at(out.T, self.a, self.flows().T)
        np.subtract.at(out.T, self.b, self.flows().T)
        return out

    def free(self, wanted: Mask) -> Integers:
        """Each connected set of links may move as one, whatever the witness says."""
        labels, p = [], self.shape[1]
        for kept in self.weights > 0:
            graph = sparse.coo_array((kept[kept], (self.a[kept], self.b[kept])), (p, p))
            labels.append(connected_components(graph, directed=False)[1])
        return np.array(labels)

    def exact(self, G: Balls, free: Integers) -> Balls:
        """The refit makes sums vanish, and no single entry."""
        return G

    def overshoot(self, G: Balls) -> Balls:
        """What the flows miss sums to zero on each component, so a spanning tree can carry it."""
        missed = np.abs(G - self.claimed()).sum(axis=1, keepdims=True)
        return self.per_weight((np.abs(self.flows()) + missed) * (self.weights > 0))


KINDS: dict[str, type[Norm]] = {
    "entrywise": Entrywise,
    "group": Group,
    "nuclear": Nuclear,
    "fused": Fused,
}


def require(condition: bool | np.bool_, reason: str) -> None:
    if not condition:
        raise Refused(f"{reason}.")


def balls(values: Doubles, radius: Doubles | None = None) -> Balls:
    if radius is None:
        return np.asarray(np.frompyfunc(arb, 1, 1)(values))
    return np.asarray(np.frompyfunc(arb, 2, 1)(values, radius))


def zeros(shape: tuple[int, ...]) -> Balls:
    return np.full(shape, ZERO, dtype=object)


def up_to(end: float) -> Balls:
    """One ball that holds every number from 0 to ``end``."""
    return np.array(ZERO.union(arb(end)), dtype=object)


def symmetric(upper: Balls, side: int) -> Balls:
    """The matrix with this upper triangle, row by row."""
    M, (i, j) = zeros((side, side)), np.triu_indices(side)
    M[i, j] = M[j, i] = upper
    return M


def matrix(values: Numbers) -> arb_mat:
    return arb_mat(len(values), values.shape[1], values.ravel().tolist())


def array(M: arb_mat) -> Balls:
    return np.array(M.entries(), dtype=object).reshape(M.nrows(), M.ncols())


def product(left: Numbers, right: Numbers) -> Balls:
    return array(matrix(left) * matrix(right))


def exact(values: Doubles) -> fmpq_mat:
    return fmpq_mat([[fmpq(*v.as_integer_ratio()) for v in row] for row in values.tolist()])


def independent(M: fmpq_mat) -> list[int]:
    """The columns that do not depend on those before them."""
    reduced, rank = M.rref()
    return [next(j for j, value in enumerate(row) if value) for row in reduced.tolist()[:rank]]


def total(values: Balls) -> arb:
    return sum(values.ravel().tolist(), ZERO)


def times(M: sparse.sparray, x: Balls) -> Balls:
    """A sparse matrix times a vector of balls."""
    M, result = M.tocoo(), zeros(M.shape[:1])
    np.add.at(result, M.row, M.data * x[M.col])
    return result


def above(values: Balls) -> Doubles:
    """Doubles that are at least the sizes of balls."""
    sizes = np.array([float(value.abs_upper()) for value in values])
    sizes[np.isnan(sizes)] = np.inf
    return np.where(values == 0, 0.0, sizes * (1 + 2 * EPS) + UNDERFLOW)


def length(values: Balls) -> arb:
    """At least the Euclidean norm."""
    return values[0].abs_upper() if len(values) == 1 else total(values * values).abs_upper().sqrt()


def falling(values: Balls) -> Balls:
    """At least the sizes of the entries, from the largest down."""
    return balls(np.sort(above(values))[::-1])


def nuclear_norm(M: Balls) -> arb:
    """At least that norm: the sizes of some matrices of rank one, plus all that they leave."""
    U, values, Vt = np.linalg.svd(M.astype(float), full_matrices=False)
    left, right = balls(U * values), balls(Vt)
    sizes = [length(a) * length(b) for a, b in zip(left.T, right, strict=True)]
    return sum(sizes, total(np.abs(M - product(left, right))))


def spectral_norm(M: Balls) -> arb:
    """At least the largest singular value: that of the nearest doubles, plus all that they miss."""
    M = M if len(M) <= M.shape[1] else M.T
    doubles = np.nan_to_num(M.astype(float))
    # A guess just above their norm, whose square does not underflow. `room` then proves it.
    guess, near = float(np.linalg.norm(doubles, 2)) * (1 + 1e-13) + 1e-100, balls(doubles)
    room = balls(guess * np.eye(len(M))) * guess - product(near, near.T)
    return guess + length((M - near).ravel()) if is_definite(room) else NOTHING


def shrinkage(ratios: Balls) -> float:
    """A factor that brings all of ``ratios`` down to 1."""
    if not all(ratio.is_finite() for ratio in ratios):
        return 0.0
    too_large = [float(ratio.abs_upper()) for ratio in ratios if not ratio <= 1]
    if not too_large:
        return 1.0
    return (1 - 1e-15) / max(1.0, *too_large)  # Less the rounding to doubles, and of the quotient.


def whitened(M: Balls) -> tuple[arb_mat, Balls]:
    """N M Nᵀ for a triangular N that brings it near the identity, and the diagonal of N."""
    N = np.tril(np.nan_to_num(np.linalg.inv(np.linalg.cholesky(M.astype(float)))))
    return matrix(N) * matrix(M) * matrix(N.T), balls(N.diagonal())


def is_definite(M: Balls) -> bool:
    """Whether some N M Nᵀ is strictly diagonally dominant. M is symmetric, within its balls."""
    try:
        near_one = array(whitened(M)[0])
    except np.linalg.LinAlgError:
        return False
    return all(2 * near_one.diagonal() > np.abs(near_one).sum(axis=1))


def log_det(M: Balls) -> arb:
    """Of a definite matrix. Elimination would widen its balls greatly, were it not whitened."""
    near_one, diagonal = whitened(M)
    return near_one.det().log() - 2 * sum(entry.log() for entry in diagonal)


if __name__ == "__main__":
    try:
        print(check(load(sys.argv[1])))
    except Refused as reason:
        sys.exit(f"Refused: {reason}")
