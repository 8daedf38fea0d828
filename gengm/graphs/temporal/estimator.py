"""The three graphs of a diary study."""

import warnings
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import linalg, stats
from sklearn.base import BaseEstimator

from gengm._support.checks import check_between
from gengm._support.threads import one_thread
from gengm._support.types import Array
from gengm.data.labels import Label, labels
from gengm.graphs.edges import edge_table
from gengm.graphs.estimators.partial import PartialCorrelations
from gengm.graphs.intervals import level_among
from gengm.graphs.observations import Observations
from gengm.graphs.sample import FEWEST_SUBJECTS
from gengm.graphs.temporal.diary import Diary
from gengm.graphs.temporal.lags import Lags, series
from gengm.numerics.linalg import cholesky

INTERVALS = 0.95
SPARE_SUBJECTS = 5  # The graph between subjects takes this many more of them than columns.


class TemporalGraph(BaseEstimator):
    """The lagged, the within-subject and the between-subject graph of repeated measurements.

    Each row is regressed on the one before it, about its subject's mean and trend. All subjects
    share the slopes, which are corrected for the bias of short series.

    Parameters
    ----------
    fdr : float
        The share of each graph's edges that may be false, on average.

    Attributes
    ----------
    lagged_ : DataFrame
        ``source`` at one time predicts ``target`` at the next, which may be the same column. The
        ``weight`` is the slope in standard deviations within subjects. ``lower`` and ``upper`` are
        its 95% interval, which allows for its having been chosen, and ``q_value`` is its evidence.
    within_ : PartialCorrelations
        The graph of what the row before leaves unexplained.
    between_ : PartialCorrelations or None
        The graph of the subjects' true means. It is ``None`` for a single series, and with a
        warning where the subjects are too few or too alike.
    nodes_ : list
    n_lags_ : int
        The number of complete rows that follow another.
    step_ : float or Timedelta
        The usual time between two rows. A pause that differs from it by over a quarter is a gap.
    """

    def __init__(self, fdr: float = 0.05) -> None:
        self.fdr = fdr

    def fit(self, X: Any, y: Any = None, *, groups: Any = None, time: Any = None) -> Self:
        """Estimate the graphs of the columns of ``X`` (n, p). ``y`` is ignored.

        ``groups`` gives each row's subject, and ``time`` its number or date. Each is a column of
        ``X``, or a value for each row. With ``time`` the rows may come in any order. No lag crosses
        a subject, a missed measurement or a row with a missing cell.
        """
        check_between(self.fdr, "fdr", 0, 1)
        data = Observations.of(X, by=time, groups=groups, kind="continuous", by_is_called="time")
        diary = Diary.of(data)
        with one_thread():
            lags = Lags.of(diary)
        self.nodes_, self.n_lags_ = labels(data.names, diary.values.shape[1]), len(lags.rows)
        self.lagged_, self.step_ = _lagged(lags, self.nodes_, self.fdr), diary.step

        subjects = diary.subjects[lags.rows]
        if len(np.unique(subjects)) < FEWEST_SUBJECTS:
            subjects = np.arange(len(subjects))
        within = PartialCorrelations(self.fdr, kind="continuous")
        self.within_ = within.fit(pd.DataFrame(lags.residuals, columns=data.names), groups=subjects)
        self.between_ = None if groups is None else self._between(diary, lags, data.names)
        return self

    def _between(self, diary: Diary, lags: Lags, names: Any) -> PartialCorrelations | None:
        means = pd.DataFrame(diary.values / lags.spread).groupby(diary.subjects).mean().to_numpy()
        if len(means) >= means.shape[1] + SPARE_SUBJECTS:
            seen = np.cov(means.T)
            if cholesky(true := seen - _noise_of_means(diary, lags)) is not None:
                # The noise of the means makes each subject count for less.
                K = linalg.inv(true)
                rows = int(len(means) * np.mean(K.diagonal() / (K @ seen @ K).diagonal()) ** 2)
                if rows >= SPARE_SUBJECTS:
                    graph = PartialCorrelations(self.fdr, precomputed=True, n_samples=rows)
                    return graph.fit(pd.DataFrame(true, names, names))
        warnings.warn(
            f"There is no graph between subjects: the {len(means)} means are too few, or differ "
            "too little beside their own noise.",
            stacklevel=3,
        )
        return None


def _lagged(lags: Lags, nodes: list[Label], fdr: float) -> pd.DataFrame:
    """The slopes that pass the false discovery rate."""
    slopes, errors = lags.slopes.ravel(), lags.errors.ravel()
    q_values = 2 * stats.t.sf(np.abs(slopes / errors), lags.df)
    # Nearly every column predicts itself, and that must not make room for false links to others.
    for family in (is_own := np.eye(len(nodes), dtype=bool).ravel()), ~is_own:
        q_values[family] = stats.false_discovery_control(q_values[family])
    at = np.flatnonzero(q_values <= fdr)
    level = level_among(INTERVALS, len(at), len(slopes))
    margins = stats.t.ppf((1 + level) / 2, lags.df) * errors[at]
    ends = {"lower": slopes[at] - margins, "upper": slopes[at] + margins}
    sources, targets = np.divmod(at, len(nodes))
    return edge_table(nodes, sources, targets, weight=slopes[at], **ends, q_value=q_values[at])


def _noise_of_means(diary: Diary, lags: Lags) -> Array:
    """The covariance of a subject's mean about its true one, on average over the subjects."""
    weights, B = 1 / np.bincount(diary.subjects)[diary.subjects], lags.slopes.T
    shares = diary.pairs_by_lag(np.arange(len(weights)), weights).mean(axis=0)
    lasting = linalg.solve_discrete_lyapunov(B, lags.noise)
    forwards = series(shares, B) @ lasting
    return forwards + forwards.T - shares[0] * lasting
