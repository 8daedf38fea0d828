"""Limits of detection and estimation in a sparse regression ``y = Xθ + ε``.

``X`` has ``n`` rows and ``p`` columns, and ``θ`` has at most ``k`` nonzero entries. A rate is the
smallest signal ``ρ² = θᵀΣθ / σ²`` that can be told from zero. The theory gives each rate and risk
up to constants, which are the arguments ``c`` and ``c_exp``.
"""

import math
from dataclasses import dataclass
from itertools import combinations, islice
from typing import Any

import numpy as np
from scipy import stats

from gengm._support.checks import as_count, check_between, check_choice, check_size
from gengm._support.errors import Refusal
from gengm._support.types import Array, Indices
from gengm.data.arrays import as_matrix
from gengm.data.covariates import unit_columns
from gengm.inference.subsets import MOST_SUBSETS, best_subsets, count_subsets
from gengm.inference.support import as_regression

_MOST_BLOCKS = 10**6


def separation_rate(
    n: int, p: int, k: int, setting: str = "unknown variance", *, c: float = 1.0, c_exp: float = 1.0
) -> float:
    """The smallest detectable signal ``ρ²``, with ``L = k·log(ep/k)``.

    Parameters
    ----------
    n, p, k : int
        The numbers of rows, of predictors, and of nonzero coefficients.
    setting : str
        ``"known support"``: ``c·√k/n``.
        ``"known variance"``: the minimax rate ``c·min(L/n, 1/√n)``.
        ``"unknown variance"``: the minimax rate ``c·(L/n)·exp(c_exp·L/n)``.
        ``"fisher"``: ``c·L/n``, which `gengm.graphs.support_test` attains while ``L`` is small
        beside ``n``. The two minimax rates are proved for ``p ≥ n`` and ``k ≤ p^(1/3)``.
    c, c_exp : float
        The constants, which depend on the level and the power asked of the test.
    """
    _check_dimensions(n, p, k, c=c, c_exp=c_exp)
    load = k * math.log(math.e * p / k) / n
    rates = {
        "known support": math.sqrt(k) / n,
        "known variance": min(load, 1 / math.sqrt(n)),
        "unknown variance": load * _exp(c_exp * load),
        "fisher": load,
    }
    check_choice(setting, "setting", rates)
    return c * rates[setting]


def known_variance_test(X: Any, y: Any, sigma: float, *, max_size: int = 1) -> float:
    """The p-value of ``θ = 0`` when the noise's standard deviation ``sigma`` is known.

    Half of the level goes to ``‖y‖²/σ² ~ χ²(n)``, which sees dense signals. The other half is
    shared by the ``‖Π_m y‖²/σ² ~ χ²(|m|)`` of all sets ``m`` of 1 to ``max_size`` predictors.
    ``X`` is (n, p) and ``y`` is (n,). The model has no intercept.
    """
    X, y = as_regression(X, y)
    n, p = X.shape
    _check_dimensions(n, p, as_count(max_size, "max_size"), sigma=sigma)
    check_size(count_subsets(p, max_size), "sets of predictors", MOST_SUBSETS, "Lower max_size.")
    direction, length = unit_columns(y, centre=False)
    total = (length[0] / sigma) ** 2
    explained, _ = best_subsets(unit_columns(X, centre=False)[0], direction, max_size)
    sparse = min(
        max_size * math.comb(p, size) * stats.chi2.sf(total * share, size)
        for size, share in enumerate(explained[:, 0], start=1)
    )
    return float(min(1.0, 2 * sparse, 2 * stats.chi2.sf(total, n)))


@dataclass(frozen=True)
class SparseEigenvalues:
    """The extreme eigenvalues of ``X_mᵀX_m`` over all sets ``m`` of ``k`` columns.

    Attributes
    ----------
    smallest, largest : tuple of float
        A lower and an upper bound on ``Φ_{k,−}``, and the same on ``Φ_{k,+}``.
    exact : bool
        Whether every set was tried, so that each pair of bounds is one value twice.
    """

    smallest: tuple[float, float]
    largest: tuple[float, float]
    exact: bool


def sparse_eigenvalues(X: Any, k: int, *, method: str = "auto") -> SparseEigenvalues:
    """The ``k``-sparse eigenvalues of the design ``X`` (n, p), with no division by ``n``.

    ``method="exact"`` tries every set of ``k`` columns, up to a million sets. ``"bounds"`` encloses
    each value between a greedy search and the better of Gershgorin's discs and the spectrum of
    ``XᵀX``. ``"auto"`` is exact where that is allowed.
    """
    X = as_matrix(X, "X")
    n, p = X.shape
    _check_dimensions(n, p, k)
    check_choice(method, "method", ("auto", "exact", "bounds"))
    if method == "bounds" or (method == "auto" and math.comb(p, k) > _MOST_BLOCKS):
        return _enclose(X, k)
    check_size(math.comb(p, k), "sets of columns", _MOST_BLOCKS, "Use method='bounds'.")
    if k == 1:  # Needs no p×p matrix.
        squares = (X**2).sum(axis=0)
        low, high = float(squares.min()), float(squares.max())
    else:
        gram, sets, low, high = X.T @ X, combinations(range(p), k), math.inf, 0.0
        while batch := list(islice(sets, 1 + 10**6 // k**2)):
            spectra = _spectra(gram, np.array(batch))
            low, high = min(low, float(spectra.min())), max(high, float(spectra.max()))
    low = max(low, 0.0) if k <= n else 0.0
    return SparseEigenvalues((low, low), (high, high), exact=True)


def prediction_risk_bounds(
    X: Any, k: int, *, sigma: float = 1.0, c: float = 1.0
) -> tuple[float, float]:
    """Bounds on the minimax value of ``E‖X(θ̂ − θ)‖²`` for the design ``X`` (n, p).

    They are ``c·(Φ_{2k,−}/Φ_{2k,+})·k·log(p/k)·σ²`` and ``n·σ²``. Where the sparse eigenvalues
    are only enclosed, the first uses the ends that keep it a lower bound.
    """
    X = as_matrix(X, "X")
    n, p = X.shape
    _check_dimensions(n, p, k, sigma=sigma, c=c)
    found = sparse_eigenvalues(X, min(2 * k, p))
    ratio = found.smallest[0] / found.largest[1] if found.smallest[0] > 0 else 0.0
    return c * ratio * k * math.log(p / k) * sigma**2, n * sigma**2


def sparse_eigenvalue_ceiling(n: int, p: int, k: int, *, c: float = 1.0) -> float:
    """``min(1, c·k²·(k/p)^(2k/n))``: no (n, p) design of unit columns has a larger ``Φ_{2k,−}``."""
    _check_dimensions(n, p, k, c=c)
    return min(1.0, c * k**2 * (k / p) ** (2 * k / n))


def estimation_risk_bound(
    n: int, p: int, k: int, *, sigma: float = 1.0, c: float = 1.0, c_exp: float = 1.0
) -> float:
    """``c·σ²·exp(c_exp·k·log(p/k)/n)``, a lower bound on the minimax value of ``E‖θ̂ − θ‖²``.

    It holds for every (n, p) design of unit columns once ``k·log(p/k)`` is far above ``n·log n``.
    """
    _check_dimensions(n, p, k, sigma=sigma, c=c, c_exp=c_exp)
    return c * sigma**2 * _exp(c_exp * k * math.log(p / k) / n)


def _check_dimensions(n: int, p: int, k: int, **positive: float) -> None:
    as_count(n, "n")
    if as_count(k, "k") > as_count(p, "p"):
        raise Refusal(f"There are {p} predictors, so a set cannot hold {k} of them.")
    for label, value in positive.items():
        check_between(value, label, 0)


def _exp(x: float) -> float:
    with np.errstate(over="ignore"):
        return float(np.exp(x))


def _spectra(gram: Array, sets: Indices) -> Any:
    return np.linalg.eigvalsh(gram[sets[:, :, None], sets[:, None, :]])


def _enclose(X: Array, k: int) -> SparseEigenvalues:
    n, p = X.shape
    squares = (X**2).sum(axis=0)
    radii, nearest = np.zeros(p), np.zeros(p)
    for j in range(p):  # A row at a time: p may be far too large for XᵀX.
        overlaps = np.sort(np.abs(np.delete(X[:, j] @ X, j)))[::-1]
        radii[j], nearest[j] = overlaps[: k - 1].sum(), overlaps[:1].sum()
    spectrum = np.linalg.svd(X, compute_uv=False) ** 2
    floor = max(spectrum[-1] if p <= n else 0.0, (squares - radii).min())
    ceiling = min(spectrum[0], (squares + radii).max())
    low = _greedy(X, k, int((squares - nearest).argmin()), end=0) if k <= n else 0.0
    high = _greedy(X, k, int((squares + radii).argmax()), end=-1)
    return SparseEigenvalues(
        (float(min(floor, low)), low), (high, float(max(ceiling, high))), exact=False
    )


def _greedy(X: Array, k: int, first: int, end: int) -> float:
    """Grow a set by the column that moves its smallest (``end=0``) or largest eigenvalue most."""
    squares, chosen = (X**2).sum(axis=0), [first]
    sign = 1 if end else -1
    while True:
        values, vectors = np.linalg.eigh(X[:, chosen].T @ X[:, chosen])
        if len(chosen) == k:
            return max(float(values[end]), 0.0)
        # The eigenvalue on the plane of the present eigenvector and each column, up to a shift.
        overlap = X[:, chosen] @ vectors[:, end] @ X
        reach = sign * squares / 2 + np.hypot((squares - values[end]) / 2, overlap)
        reach[chosen] = -np.inf
        chosen.append(int(reach.argmax()))
