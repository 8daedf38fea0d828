"""`discover`: the direct links that pass a stated error rate."""

import math
import warnings
from typing import Any

import numpy as np
import pandas as pd

from gengm._support.checks import check_between, check_size
from gengm._support.errors import Refusal
from gengm._support.parallel import progress
from gengm._support.threads import one_thread
from gengm._support.types import Array, Indices
from gengm.data.covariates import span, unit_columns, with_intercept, without
from gengm.data.labels import labels, quote
from gengm.data.table import Table
from gengm.inference.stepwise import LEAST_FREE, Link, Regression, select
from gengm.inference.study import Study, as_study
from gengm.inference.support import fresh_generator
from gengm.inference.windows import nearest_neighbours

# The draws let a p-value fall this many times below the level, which makes the verdict stable.
RESOLUTION = 25
MOST_DRAWS = 10**7
# Responses that leave each other less than this share of the variance are nearly one equation.
NEARLY_FIXED = 1e-3


def discover(
    X: Any,
    Y: Any,
    structure: Any = None,
    covariates: Any = None,
    level: float = 0.05,
    random_state: Any = 0,
    *,
    groups: Any = None,
) -> pd.DataFrame:
    """The direct links that the data support, at the error rate ``level``.

    A predictor is linked to a response if they are dependent given the other responses, the
    covariates and that response's other findings. Thresholds come from permutations, so the noise
    need not be Gaussian. On pure noise, a share ``level`` of calls find anything.

    Parameters
    ----------
    X : array or data frame, (n, p)
    Y : array or data frame, (n, q) or (n,)
        NaN marks a missing cell. Each response is tested on the rows where it was observed.
    structure : matrix of shape (p, p), optional
        As in `Problem`. Runs of neighbouring predictors are then tried as well as single ones.
    covariates : names or positions of columns of X, or a table with n rows
        Always adjusted for, and never tested. They may be categories.
    level : float
        The chance of any false finding, over all predictors and responses.
    random_state : int, Generator or None
        The seed of the permutations.
    groups : labels of shape (n,), optional
        Rows of one group, such as replicates of a sample, are not taken to be independent.

    Returns
    -------
    data frame
        A row for each finding, strongest first: its ``response``; the lead ``predictor``; the
        ``candidates``, a tuple of the lead and all that could stand for it, best first; its
        ``partial_correlation``; and a ``p_value`` that allows for the whole search. A structure
        adds ``width``, the number of neighbours whose sum was tested, and a map adds the lead's
        ``chromosome`` and ``position``.
    """
    check_between(level, "level", 0, 1)
    study = as_study(X, Y, structure, covariates, groups)
    q = study.Y.shape[1]
    draws = max(2000, math.ceil(RESOLUTION * q / level)) - 1
    check_size(draws, "permutations for each test", MOST_DRAWS, "Use a higher level.")
    _check_rows_suffice(study)
    rng = fresh_generator(random_state)
    with one_thread():
        found = _search(study, nearest_neighbours(study.L), level / q, draws, rng)
    found.sort(key=lambda pair: (pair[1].p_value, -abs(pair[1].partial_correlation)))

    responses, predictors = labels(study.responses, q), study.predictors
    links, leads = [link for _, link in found], [link.lead for _, link in found]
    table = {
        "response": pd.Series(responses)[[i for i, _ in found]].array,
        "predictor": pd.Series(predictors)[leads].array,
        "candidates": pd.Series(
            [tuple(predictors[j] for j in link.candidates) for link in links], dtype=object
        ),
        "partial_correlation": np.array([link.partial_correlation for link in links]),
        "p_value": q * np.array([link.p_value for link in links]),
    }
    if structure is not None:
        table["width"] = np.array([len(link.members) for link in links], dtype=int)
    if study.map is not None:
        table["chromosome"], table["position"] = (part[leads] for part in study.map)
    return Table(table)


def _check_rows_suffice(study: Study) -> None:
    seen = ~np.isnan(study.Y)
    together = seen.T.astype(float) @ seen
    q, rows, fixed = len(together), int(together.max()), span(study.fixed).shape[1]
    if rows < (needed := fixed + q - 1 + LEAST_FREE):
        fewer = ", or fewer responses: one at a time gives total effects, and not direct ones"
        given = f" given the {q - 1} other responses" * (q > 1)
        given += f" with {fixed - 1} terms for covariates and groups" * (fixed > 1)
        raise Refusal(
            f"Testing a direct link{given} takes {needed} independent rows, and there are {rows}. "
            f"Use more rows{fewer * (q > 1)}."
        )
    enough = together.diagonal() > LEAST_FREE
    for pair in np.argwhere((together < LEAST_FREE) & np.outer(enough, enough))[:1]:
        warnings.warn(
            f"Responses {quote(study.responses, pair)} are hardly ever observed together, so a "
            "predictor that acts on both cannot be found for either. Test them apart.",
            stacklevel=3,
        )


def _search(
    study: Study, windows: Indices, level: float, draws: int, rng: np.random.Generator
) -> list[tuple[int, Link]]:
    X, q = unit_columns(study.X)[0], study.Y.shape[1]
    gaps = _Gaps(X, study, windows, rng) if q > 1 and np.isnan(study.Y).any() else None
    found, untestable, cramped = [], [], []
    for i in progress(range(q), "Testing links"):
        others = np.delete(study.Y, i, axis=1) if gaps is None else gaps.others(i)
        start = _regression(X, study.Y[:, i], np.hstack([study.fixed, others]), windows)
        if start is None:
            untestable.append(i)
            continue
        if q > 1 and start.y @ start.y < NEARLY_FIXED:
            cramped.append(i)
        found += [(i, link) for link in select(start, level, draws, rng)]
    if untestable:
        cause = (
            f"Nothing is left to test in response {quote(study.responses, untestable)}. A response "
            "must vary, be observed in enough rows, and not follow exactly from the covariates "
            "and the other responses, as shares of a total do. Leave one such response out."
        )
        if len(untestable) == q:
            raise Refusal(cause)
        warnings.warn(cause, stacklevel=3)
    if cramped:
        warnings.warn(
            f"The other responses{' and the covariates' * (study.fixed.shape[1] > 1)} explain "
            f"over {1 - NEARLY_FIXED:.1%} of "
            f"{quote(study.responses, cramped)}, so little is left for a direct link to explain. "
            "If the responses are shares of a total, leave one out.",
            stacklevel=3,
        )
    return found


def _regression(X: Array, y: Array, given: Array, windows: Indices) -> Regression | None:
    """``y`` on ``X`` in the rows where it was observed, or ``None`` if nothing can be tested."""
    rows = ~np.isnan(y)
    if rows.sum() <= LEAST_FREE:
        return None
    basis = span(with_intercept(given[rows]))
    y = without(basis, unit_columns(y[rows, None])[0][:, 0])
    start = Regression(without(basis, X[rows]), y, basis, windows)
    return start if start.testable else None


class _Gaps:
    """Stand-ins for the missing cells of responses that are conditioned on.

    A mean would let a predictor's effect on the missing response pass for a direct link to the
    tested one. So a cell gets its expectation given the predictors and the row's other responses,
    leaving out the one that is tested.
    """

    def __init__(self, X: Array, study: Study, windows: Indices, rng: np.random.Generator) -> None:
        self.seen = ~np.isnan(study.Y)
        self.means = np.zeros_like(study.Y)
        for k, (y, rows) in enumerate(zip(study.Y.T, self.seen.T, strict=True)):
            start = _regression(X, y, study.fixed, windows)
            links = [] if start is None else select(start, 0.1, 199, rng)
            sums = [X[:, link.members].sum(axis=1) for link in links]
            design = np.column_stack([study.fixed, *sums])
            self.means[:, k] = design @ np.linalg.lstsq(design[rows], y[rows])[0]
        residuals = np.where(self.seen, study.Y - self.means, 0.0)
        self.residuals, self.lengths = unit_columns(residuals, centre=False)
        # With zeros in the gaps the correlations stay semidefinite. They are also a little weak,
        # which steadies the regressions below.
        self.correlation = self.residuals.T @ self.residuals

    def others(self, i: int) -> Array:
        """The responses other than ``i``, with no gaps: (n, q − 1)."""
        residuals, rest = self.residuals.copy(), np.arange(len(self.lengths)) != i
        for pattern in np.unique(self.seen[(~self.seen & rest).any(axis=1)], axis=0):
            rows, known, absent = (self.seen == pattern).all(axis=1), pattern & rest, ~pattern
            block = self.correlation[known]
            slopes = np.linalg.lstsq(block[:, known], block[:, absent])[0]
            residuals[np.ix_(rows, absent)] = residuals[np.ix_(rows, known)] @ slopes
        return (self.means + residuals * self.lengths)[:, rest]
