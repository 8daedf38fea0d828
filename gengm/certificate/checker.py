"""Check a gengm proof in ball arithmetic:  python checker.py proof.npz

This file stands alone. It needs NumPy, SciPy and python-flint, and repeats the formulas on purpose.
It takes the problem from the file, and nothing else on trust: any witness gives a true interval.

With R = A⁻¹ and u = tr(R T L Tᵀ), the problem is to minimise

    F(A, T) = −logdet A + ⟨Syy, A⟩ + 2⟨Syx, T⟩ + tr(R T Sxx Tᵀ) + η·u^β + g(A) + Σ_k h_k(T).

The upper end is F at the point. For the lower end take any B (q×p), w ≥ 0 and S = diag(s), and let
M = Sxx + wL and G = 2(Syx − BM). The tangent η·u^β ≥ w·u − t, and one completed square, give

    F ≥ −logdet A + ⟨W, A⟩ + ⟨SG, T⟩ + g(A) + Σ_k h_k(T) − t,
    W = Syy − (I−S) Syy (I−S) − (I−S) Syx Bᵀ S − S B Syxᵀ (I−S) − S B M Bᵀ S.

Split G into parts G_k with h_k(T) + ⟨S G_k, T⟩ ≥ −c_k, and take U with g(A) ≥ ⟨U, A⟩ − c. Then

    F ≥ logdet(W + U) + q − t − c − Σ_k c_k.

A comparison of two balls is true only if it holds for all their points.
"""

import math
import sys
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from flint import arb, arb_mat, ctx, fmpq, fmpq_mat
from scipy import sparse
from scipy.sparse.csgraph import connected_components

BITS = 400
ZERO: Any = arb(0)
ALL: Any = slice(None)


class Refused(ValueError):
    """The file is no proof."""


class Interval(NamedTuple):
    """The optimum lies between ``lower`` and ``upper``.

    Rounding can leave L, or given moments, just short of semidefinite. The interval is then for
    the matrix with its diagonal raised by the share ``shift``, or by any less that suffices.
    """

    lower: float
    upper: float
    shift: float


def load(path: Any) -> dict[str, Any]:
    """The arrays in a file. Nothing in it is ever run."""
    try:
        with np.load(path, allow_pickle=False) as file:
            return dict(file)
    except (ValueError, EOFError, TypeError):
        raise Refused("it is not an .npz file of plain arrays.") from None


def check(file: Mapping[str, Any]) -> Interval:
    """The interval that the arrays of a proof establish."""
    before, ctx.prec = ctx.prec, BITS
    try:
        require(file.get("format") == 1, "it is not of format 1, which this checker reads")
        problem = Problem(file)
        high, low = problem.objective().upper(), problem.bound().lower()
        lower = math.nextafter(float(low), -math.inf) if low.is_finite() else -math.inf
        return Interval(lower, math.nextafter(float(high), math.inf), problem.shift)
    except Refused:
        raise
    except (KeyError, IndexError, TypeError, ValueError) as error:
        raise Refused(f"an array is missing or malformed ({error}).") from None
    finally:
        ctx.prec = before


class Problem:
    """The problem, the point and the witness in a file."""

    def __init__(self, file: Mapping[str, Any]) -> None:
        self.file, self.shift = file, 0.0
        self.A, self.T = real(file["precision"]), real(file["direct_links"])
        self.q, self.p = q, p = self.T.shape
        self.eta, self.beta = float(real(file["eta"])), float(real(file["beta"]))
        require(self.eta >= 0 and self.beta >= 1, "it needs eta >= 0 and beta >= 1")
        at = file["L.row"], file["L.column"]
        require(len(set(zip(*at, strict=True))) == len(at[0]), "L repeats an entry")
        self.L = sparse.coo_array((real(file["L.value"]) * (self.eta > 0), at), (p, p))
        self.raised = self.semidefinite(self.L, "L") * balls(self.L.diagonal())
        if "X" in file:
            X, Y = real(file["X"]), real(file["Y"])
            require(
                len(Y) > 0 and (X.shape, Y.shape) == ((len(Y), p), (len(Y), q)), "shapes differ"
            )
            self.rows, self.X, Yt = X, matrix(X), matrix(Y.T)
            self.Syy, self.Syx = (array(Yt * right) / len(Y) for right in (Yt.transpose(), self.X))
            self.spare = 0
        else:  # The square needs semidefinite moments, which may take a larger Syy.
            yy, yx, self.rows = (real(file[name]) for name in ("Syy", "Syx", "Sxx"))
            require(yy.shape == (q, q) and (yy == yy.T).all(), "Syy is not symmetric")
            spare = 128 * np.abs(yy).sum(axis=1) if p else np.zeros(q)
            joint = np.block([[np.diag(spare), yx], [yx.T, self.rows]])
            shift = self.semidefinite(sparse.coo_array(joint), "the matrix of moments")
            self.X = matrix(balls(self.rows) + np.diag(shift * balls(self.rows.diagonal())))
            self.Syy, self.Syx = balls(yy), balls(yx)
            self.spare = np.diag(balls(spare) * (1 + shift)) - self.Syy
        self.g = Entrywise(file, "lam.", self.A.shape)
        require(
            all((m == m.T).all() for m in (self.A, *self.g.arrays)), "an array is not symmetric"
        )
        numbers = sorted({int(name.split(".")[1]) for name in file if name.startswith("mu.")})
        self.h = {k: KINDS[str(file[f"mu.{k}.kind"])](file, f"mu.{k}.", (q, p)) for k in numbers}

    def semidefinite(self, M: Any, name: str) -> Any:
        """A ball from 0 to a share of the diagonal that is proved to make M semidefinite."""
        require((M != M.T).nnz == 0, f"{name} is not symmetric")
        slack = 2 * balls(M.diagonal())
        np.subtract.at(slack, M.row, balls(np.abs(M.data)))
        if all(value >= 0 for value in slack):  # Diagonally dominant.
            return ZERO
        used = np.unique(M.row[M.data != 0])
        part = balls(M.toarray()[np.ix_(used, used)])
        for shift in (0.0, 1e-14, 1e-12, 1e-10):
            if is_definite(part + np.diag(part.diagonal() * shift)):
                self.shift = max(self.shift, shift)
                return ZERO.union(arb(shift))
        raise Refused(f"{name} is not positive semidefinite.")

    def times_Sxx(self, B: Any) -> Any:
        """B·Sxx."""
        if "X" not in self.file:
            return array(matrix(B) * self.X)
        return array((self.X * matrix(B.T)).transpose() * self.X) / self.X.nrows()

    def times_L(self, B: Any) -> Any:
        """B·L."""
        product = B * self.raised
        np.add.at(product, (ALL, self.L.col), B[:, self.L.row] * self.L.data)
        return product

    def objective(self) -> Any:
        """F at the point."""
        A, T = balls(self.A), balls(self.T)
        require(is_definite(A), "the point's precision is not positive definite")
        require(
            np.array_equal(self.file.get("known_precision", self.A), self.A),
            "the precision is not the known one",
        )
        RT = array(matrix(A).solve(matrix(T), algorithm="precond")) if self.p else T
        u = total(RT * self.times_L(T)).abs_upper()
        smooth = total(self.Syy * A) + total(RT * self.times_Sxx(T)) + 2 * total(self.Syx * T)
        penalties = self.g.value(self.A) + sum(h.value(self.T) for h in self.h.values())
        return smooth - log_det(A) + (self.eta * u ** arb(self.beta) if u else 0) + penalties

    def bound(self) -> Any:
        """The lower bound that the witness gives."""
        file, q, (first, *others) = self.file, self.q, self.h.values()
        B = balls(np.broadcast_to(real(file["witness.B"]), self.T.shape))
        w = (
            self.eta
            if self.beta == 1 or self.eta == 0
            else max(float(real(file["witness.w"])), 0.0)
        )
        t, beta = ZERO, arb(self.beta)
        if self.beta > 1 and w > 0:
            t = (beta - 1) * self.eta * (w / (beta * self.eta)) ** (beta / (beta - 1))
        parts = [h.claimed() for h in others]
        held, free = (
            sum(parts, balls(0 * self.T)),
            first.free(np.broadcast_to(file["witness.free"], self.T.shape) != 0),
        )
        for i in np.flatnonzero((free >= 0).any(axis=1)):
            B[i] += self.refit(B[[i]], self.Syx[[i]] - held[[i]] / 2, free[i], w, not others)
        BM = self.times_Sxx(B) + w * self.times_L(B)
        parts.insert(0, first.exact(2 * (self.Syx - BM) - held, free))
        s = np.clip(np.broadcast_to(real(file["witness.s"]), q), 0, 1)
        for h, part in zip(self.h.values(), parts, strict=True):
            s = np.minimum(s, [shrinkage(worst) for worst in h.overshoot(part)])
        S, rest = balls(s)[:, None], 1 - balls(s)[:, None]
        cost = t + sum(h.cost(S * part) for h, part in zip(self.h.values(), parts, strict=True))
        mixed = rest * array(matrix(self.Syx) * matrix(B.T)) * S.T
        W = self.Syy - rest * (self.Syy + self.spare) * rest.T - mixed - mixed.T
        W -= S * array(matrix(BM) * matrix(B.T)) * S.T
        if "known_precision" in file:  # There is nothing to minimise.
            return total(W * self.A) - log_det(balls(self.A)) + self.g.value(self.A) - cost
        U = np.broadcast_to(real(file["witness.U"]), (q, q))
        U = -self.g.feasible(-(np.triu(U) + np.triu(U, 1).T))
        return (
            log_det(W + U) + q - cost - self.g.cost(balls(-U)) if is_definite(W + U) else arb("nan")
        )

    def refit(self, b: Any, target: Any, labels: Any, w: float, alone: bool) -> Any:
        """The change to b, as balls, that makes ``target − bM`` vanish along each direction."""
        N = (np.unique(labels[labels >= 0])[:, None] == labels).astype(float)
        for attempt in range(2):
            NM = self.times_Sxx(balls(N)) + w * self.times_L(balls(N))
            left = matrix(N) * matrix(target.T) - matrix(NM) * matrix(b.T)
            try:
                return array(
                    (matrix(NM) * matrix(N.T)).solve(left, algorithm="precond").transpose()
                    * matrix(N)
                )[0]
            except ZeroDivisionError:  # Directions that depend exactly on others can be left out.
                if attempt or not alone or "X" not in self.file or self.shift:
                    break
                rows = np.vstack([self.rows, self.L.toarray()]) if w else self.rows
                used = N.any(axis=0)
                reduced, rank = (exact(rows[:, used]) * exact(N[:, used].T)).rref()
                N = N[
                    [
                        next(j for j, value in enumerate(row) if value)
                        for row in reduced.tolist()[:rank]
                    ]
                ]
        return arb("nan")  # Nothing is proved.


class Norm:
    """What the terms share: weights, of which an infinite one is a known zero."""

    def __init__(self, file: Mapping[str, Any], prefix: str, shape: Any) -> None:
        self.file, self.prefix, self.witness, self.shape = (
            file,
            prefix,
            prefix.replace("mu", "witness"),
            shape,
        )
        self.weights = np.broadcast_to(file[prefix + "weights"].astype(float), self.weight_shape())
        require((self.weights >= 0).all(), "a weight is negative")
        self.finite = np.where(self.weights < np.inf, self.weights, 0.0)

    def weight_shape(self) -> Any:
        return self.shape

    def weighted(self, T: Any) -> Any:
        require(not T[self.weights == np.inf].any(), "a known zero of the point is not zero")
        return balls(self.finite) * T

    def per_weight(self, G: Any) -> Any:
        """G over the weights. A zero weight takes no slope, and an infinite one takes any."""
        ratio = G / np.where(self.finite > 0, self.finite, 1.0)
        ratio[self.weights == np.inf] = ZERO
        ratio[(self.weights == 0) & ~(G == 0)] = arb("nan")
        return ratio

    def claimed(self) -> Any:
        return balls(np.broadcast_to(real(self.file[self.witness + "slope"]), self.shape))

    def free(self, wanted: Any) -> Any:
        """Directions along which the slope is made zero: a label for each entry, or −1."""
        return np.where(wanted, np.arange(self.shape[1]), -1)

    def exact(self, G: Any, free: Any) -> Any:
        return np.where(free >= 0, ZERO, G)

    def cost(self, G: Any) -> Any:
        return ZERO


class Entrywise(Norm):
    """Σ weights·|T|, with lower ≤ T ≤ upper."""

    def __init__(self, file: Mapping[str, Any], prefix: str, shape: Any) -> None:
        super().__init__(file, prefix, shape)
        ends = (
            np.broadcast_to(file[prefix + end].astype(float), shape) for end in ("lower", "upper")
        )
        self.arrays = _, self.lower, self.upper = self.weights, *ends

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

    def norms(self, M: Any) -> Any:
        labels = np.unique(
            np.broadcast_to(self.file[self.prefix + "groups"], M.shape[1]), return_inverse=True
        )[1]
        squares = balls(np.zeros(M.shape[1]))
        np.add.at(squares, labels, (M * M).sum(axis=0))
        return np.array([square.abs_upper().sqrt() for square in squares])

    def value(self, T: Any) -> Any:
        return total(self.norms(self.weighted(T)))

    def overshoot(self, G: Any) -> Any:
        return [self.norms(self.per_weight(G))] * len(G)


class Nuclear(Norm):
    """The sum of the singular values of weights∘T."""

    def value(self, T: Any) -> Any:
        """At most the sizes of some matrices of rank one, plus all that they leave."""
        M = self.weighted(T)
        left, values, right = np.linalg.svd(M.astype(float), full_matrices=False)
        left, right = balls(left * values), balls(right)
        sizes = [(total(a * a) * total(b * b)).sqrt() for a, b in zip(left.T, right, strict=True)]
        return sum(sizes) + total(np.abs(M - left @ right))

    def overshoot(self, G: Any) -> Any:
        M = self.per_weight(G)
        guess = np.linalg.norm(np.nan_to_num(M.astype(float)), 2) * (1 + 1e-13) + 1e-100
        proved = is_definite(balls(guess * np.eye(len(M))) * guess - M @ M.T)
        return [[arb(guess if proved else "nan")]] * len(G)


class Fused(Norm):
    """Σ weights·|T[:, a] − T[:, b]|. It holds the slope that flows within ±weights carry away."""

    def weight_shape(self) -> Any:
        self.a, self.b = self.file[self.prefix + "edges"]
        require(
            np.isin([self.a, self.b], np.arange(self.shape[1])).all(), "an edge leaves the columns"
        )
        return self.shape[0], len(self.a)

    def value(self, T: Any) -> Any:
        require((self.weights < np.inf).all(), "an edge has an infinite weight")
        return total(self.weights * np.abs(balls(T[:, self.a]) - T[:, self.b]))

    def flows(self) -> Any:
        return balls(real(self.file[self.witness + "flows"]) * (self.weights > 0))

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


def real(values: Any) -> Any:
    require(
        values.dtype == np.float64 and np.isfinite(values).all(),
        "an array is not of finite doubles",
    )
    return values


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


def shrinkage(ratios: Any) -> float:
    """A factor that brings all of ``ratios`` down to 1."""
    if not all(ratio.is_finite() for ratio in ratios):
        return 0.0
    worst = max([1.0, *(float(ratio.abs_upper()) for ratio in ratios if not ratio <= 1)])
    return 1.0 if all(ratio <= 1 for ratio in ratios) else (1 - 1e-15) / worst


def is_definite(M: Any) -> bool:
    """Whether some N M Nᵀ is strictly diagonally dominant. M is symmetric, within its balls."""
    try:
        N = matrix(np.nan_to_num(np.linalg.inv(np.linalg.cholesky(M.astype(float)))))
    except np.linalg.LinAlgError:
        return False
    near_one = array(N * matrix(M) * N.transpose())
    return all(2 * near_one.diagonal() > np.abs(near_one).sum(axis=1))


def log_det(M: Any) -> Any:
    return matrix(M).det().log()


if __name__ == "__main__":
    try:
        print(check(load(sys.argv[1])))
    except Refused as reason:
        sys.exit(f"Refused: {reason}")
