"""Verzelen and Villers' test that a regression's support lacks no predictor.

Each set ``m`` of further predictors has a Fisher test, whose p-value ``p_m`` is uniform under the
null hypothesis, however many predictors there are. The statistic is ``min p_m / w_m``, where the
weights give each size of set an equal share of the level, and share that among all its sets.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import linalg, special

from gengm._support.checks import as_count, check_choice, check_size
from gengm._support.errors import Refusal
from gengm._support.seeds import as_generator
from gengm._support.types import Array, Indices, Mask
from gengm.data.arrays import as_matrix
from gengm.data.codes import warn_of_codes
from gengm.data.covariates import span, unit_columns, without
from gengm.data.labels import (
    Label,
    align,
    check_rows,
    distinct_names,
    labels,
    positions,
    row_labels,
)
from gengm.inference.subsets import MOST_SUBSETS, best_subsets, count_subsets, lasso_subsets
from gengm.inference.tails import far_from_gaussian, untied_scores
from gengm.numerics.regression import DEPENDENT

_SEARCHES = {"all": best_subsets, "lasso": lasso_subsets}
_MOST_PATHS = 10**6
# Simulation stops once this many draws are as extreme as the data: the p-value is then not small.
_ENOUGH_EXCEEDANCES = 50


@dataclass(frozen=True)
class SupportTest:
    """The outcome of testing one regression.

    Attributes
    ----------
    p_value : float
        Small when a predictor is missing. It allows for the search over sets.
    missing : tuple
        The set of predictors with the strongest evidence, by name or else by position.
    statistic : float
        That set's Fisher statistic.
    df : tuple of int
        Its two degrees of freedom.
    ranked : bool
        Whether the residuals' ranks were tested too, and the weaker evidence kept.
    """

    p_value: float
    missing: tuple[Label, ...]
    statistic: float
    df: tuple[int, int]
    ranked: bool = False


@dataclass(frozen=True)
class Procedure:
    """The settings of `support_test`, checked."""

    max_size: int = 1
    min_size: int = 1
    collection: str = "all"
    calibration: str = "bonferroni"
    n_simulations: int | None = None
    random_state: Any = 0
    ranks: bool | None = None

    def __post_init__(self) -> None:
        as_count(self.max_size, "max_size", least=as_count(self.min_size, "min_size"))
        check_choice(self.collection, "collection", _SEARCHES)
        check_choice(self.calibration, "calibration", ("bonferroni", "monte-carlo"))
        if self.ranks not in (None, True, False):
            raise Refusal(f"ranks must be True, False or None, but is {self.ranks!r}.")

    def run(
        self,
        columns: Array,
        names: Sequence[Label],
        hypotheses: Sequence[tuple[int, Mask]],
        dimension: int,
    ) -> list[SupportTest | None]:
        """Test each (response, mask of its support) against all the other ``columns``.

        The columns have length 1 or 0, and lie in a space of ``dimension`` ``n``, or ``n − 1`` if
        they are centred. A hypothesis that leaves no residual to test gives ``None``.
        """
        draws = self._draws(len(hypotheses))
        self._check_work([int((~support).sum()) - 1 for _, support in hypotheses], dimension, draws)
        rng = fresh_generator(self.random_state)
        ranked = [bool(self.ranks)] * len(hypotheses)
        if self.ranks is None and hypotheses and dimension < len(columns):  # Ranks have no origin.
            residuals = [without(span(columns[:, mask]), columns[:, a]) for a, mask in hypotheses]
            ranked = far_from_gaussian(np.column_stack(residuals)).tolist()
        return [
            self._test(columns, names, *pair, dimension, draws, rng, by_rank)
            for pair, by_rank in zip(hypotheses, ranked, strict=True)
        ]

    def _draws(self, tests: int) -> int:
        if self.calibration == "bonferroni":
            return 0
        if self.n_simulations is None:
            return max(1000, 100 * tests) - 1
        if as_count(self.n_simulations, "n_simulations") + 1 < 20 * tests:
            raise Refusal(
                f"With n_simulations={self.n_simulations} the p-value could never fall to 0.05. "
                f"Use at least {20 * tests - 1}."
            )
        return self.n_simulations

    def _check_work(self, candidates: list[int], dimension: int, draws: int) -> None:
        cheaper = "calibration='bonferroni'"
        if self.collection == "lasso":
            check_size(len(candidates) * draws, "lasso paths", _MOST_PATHS, f"Use {cheaper}.")
            return
        size = min(self.max_size, dimension - 1)
        ways = ["a lower max_size", "collection='lasso'"] * (size > 1) + [cheaper] * (draws > 0)
        counts = zip(*np.unique(candidates, return_counts=True), strict=True)
        sets = sum(int(times) * count_subsets(p, min(size, p)) for p, times in counts)
        check_size(sets * (draws + 1), "Fisher tests", MOST_SUBSETS, f"Use {' or '.join(ways)}.")

    def _test(
        self,
        columns: Array,
        names: Sequence[Label],
        response: int,
        support: Mask,
        dimension: int,
        draws: int,
        rng: np.random.Generator,
        ranked: bool,
    ) -> SupportTest | None:
        basis = span(columns[:, support])
        residuals = without(basis, columns)
        left = np.einsum("ij,ij->j", residuals, residuals)
        free = dimension - basis.shape[1]
        if free < 2 or left[response] <= DEPENDENT:
            return None
        candidates = np.flatnonzero(
            (left > DEPENDENT) & ~support & (np.arange(len(left)) != response)
        )
        if not len(candidates):  # The support spans every predictor.
            return SupportTest(1.0, (), 0.0, (0, free))
        X = residuals[:, candidates] / np.sqrt(left[candidates])
        y = residuals[:, [response]] / math.sqrt(left[response])

        def as_residuals(values: Array) -> Array:
            return unit_columns(without(basis, values), centre=dimension < len(X))[0]

        def simulate(count: int) -> Array:
            noise = as_residuals(rng.standard_normal((len(X), count)))
            return self._evidence(X, noise, free)[0].min(axis=0)

        if ranked:
            y = np.hstack([y, as_residuals(untied_scores(y[:, 0], rng)[:, None])])
        evidence, members = self._evidence(X, y, free)
        # Ranks can bend a linear dependence on the support, so the values must agree with them.
        weaker = evidence.min(axis=0).argmax()
        evidence, best = evidence[:, weaker], members[evidence[:, weaker].argmin(), weaker]
        best = best[best >= 0]
        p_value = (
            monte_carlo(evidence.min(), simulate, draws, batch=1 + 10**6 // max(X.shape))
            if draws
            else math.exp(min(evidence.min(), 0.0))
        )
        missing = tuple(names[j] for j in candidates[best])
        return SupportTest(p_value, missing, *_fisher(X[:, best], y[:, weaker], free), ranked)

    def _evidence(self, X: Array, Y: Array, free: int) -> tuple[Array, Indices]:
        """``log(p_m / w_m)`` of the best set of each size for each response, and those sets."""
        p = X.shape[1]
        largest = min(self.max_size, p, free - 1)
        sizes = np.arange(min(self.min_size, largest), largest + 1)[:, None]
        explained, members = _SEARCHES[self.collection](X, Y, largest)
        unexplained = np.clip(1 - explained[-len(sizes) :], 0, 1)
        log_counts = [[math.log(len(sizes) * math.comb(p, size))] for size in sizes[:, 0]]
        with np.errstate(divide="ignore"):
            log_p = np.log(special.betainc((free - sizes) / 2, sizes / 2, unexplained))
        return log_p + log_counts, members[-len(sizes) :]


def _fisher(X: Array, y: Array, free: int) -> tuple[float, tuple[int, int]]:
    basis = linalg.orth(X)
    size, fitted = basis.shape[1], basis @ (basis.T @ y)
    with np.errstate(divide="ignore"):
        ratio = (fitted @ fitted) / np.sum((y - fitted) ** 2)
    return float(ratio * (free - size) / max(size, 1)), (size, free - size)


def fresh_generator(random_state: Any) -> np.random.Generator:
    """A generator whose draws do not repeat data that were simulated from the same seed."""
    return np.random.default_rng(as_generator(random_state).integers(2**62))


def monte_carlo(observed: float, simulate: Callable[[int], Array], draws: int, batch: int) -> float:
    """Besag and Clifford's sequential p-value, which keeps its level at any number of draws."""
    done = exceedances = 0
    while done < draws:
        count = min(draws - done, batch, max(2 * _ENOUGH_EXCEEDANCES, min(done // 2, 1000)))
        hits = np.flatnonzero(simulate(count) <= observed)
        if exceedances + len(hits) >= _ENOUGH_EXCEEDANCES:
            last = int(hits[_ENOUGH_EXCEEDANCES - exceedances - 1])
            return _ENOUGH_EXCEEDANCES / (done + last + 1)
        done, exceedances = done + count, exceedances + len(hits)
    return (1 + exceedances) / (1 + draws)


def as_regression(X: Any, y: Any, *, several: bool = False) -> tuple[Array, Array]:
    """``X`` (n, p) and ``y`` (n, 1) as checked arrays; ``several`` allows ``y`` more columns."""
    label = "Y" if several else "y"
    check_rows(**{"X": X, label: y})
    X, y = as_matrix(X, "X"), as_matrix(y, label)
    if len(X) != len(y) or not len(X):
        raise Refusal(
            f"X has {len(X)} rows and {label} has {len(y)}. Both need one row per observation."
        )
    if y.shape[1] != 1 and not several:
        raise Refusal(f"y must be one response, but has {y.shape[1]} columns.")
    return X, y


def only(outcomes: list[SupportTest | None], response: str) -> SupportTest:
    """The outcome of a single hypothesis, which must have been testable."""
    if outcomes[0] is None:
        raise Refusal(
            f"Nothing is left to test: {response} is constant, or its stated predictors fit it "
            "exactly or leave fewer than 2 degrees of freedom. Use fewer of them, or more rows."
        )
    return outcomes[0]


def support_test(
    X: Any,
    y: Any,
    support: Any = (),
    *,
    intercept: bool = True,
    max_size: int = 1,
    min_size: int = 1,
    collection: str = "all",
    calibration: str = "bonferroni",
    n_simulations: int | None = None,
    random_state: Any = 0,
    ranks: bool | None = None,
) -> SupportTest:
    """Test that the regression of ``y`` on ``X`` has no nonzero coefficient outside ``support``.

    The level is exact for Gaussian noise and any design, ``p > n`` included, provided that
    ``support`` was not chosen on these rows. For other noise, see ``ranks``.

    Parameters
    ----------
    X : array or data frame, (n, p)
    y : array, (n,)
    support : sequence of names or positions, or a Boolean mask (p,)
    intercept : bool
        Whether every fit has a constant term.
    max_size, min_size : int
        The sizes of the sets of further predictors that are tried. A range adapts to the unknown
        number of missing predictors. Sizes that the data cannot hold are lowered.
    collection : {"all", "lasso"}
        Every set of those sizes, or the first ``max_size`` active sets of the lasso path.
    calibration : {"bonferroni", "monte-carlo"}
        Simulation has more power when predictors are correlated or the lasso picks the sets.
    n_simulations : int, optional
        The most draws for each regression; by default 999, or about 100 for each node of a graph.
    random_state : int, Generator or None
        The seed of the simulation, and of the order of tied ranks.
    ranks : bool, optional
        Whether to test the normal scores of the residuals too, and keep the weaker evidence. By
        default that is done if there is an intercept, and they are skewed or heavy-tailed.
    """
    procedure = Procedure(
        max_size, min_size, collection, calibration, n_simulations, random_state, ranks
    )
    names, response = distinct_names(X), distinct_names(y)
    X, y = as_regression(X, y)
    warn_of_codes(y, response, stacklevel=2)
    n, p = X.shape
    if row_labels(support) is not None and support.dtype == bool:
        support = align(support, "support", None, names)
    support = [support] if np.isscalar(support) else list(support)
    if np.asarray(support).dtype == bool and len(support) == p:
        mask = np.append(support, False)
    else:
        mask = np.isin(np.arange(p + 1), positions(support, names, p))
    columns, _ = unit_columns(np.hstack([X, y]), centre=intercept)
    return only(procedure.run(columns, labels(names, p), [(p, mask)], n - bool(intercept)), "y")
