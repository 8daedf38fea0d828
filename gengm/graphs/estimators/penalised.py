"""The graph of highest likelihood after a charge for each edge."""

import math
import warnings
from collections import deque

import numpy as np

from gengm._support.checks import check_between, check_choice
from gengm._support.convergence import ConvergenceWarning
from gengm._support.parallel import progress
from gengm._support.types import Array, Mask
from gengm.graphs.completion import COLLINEAR
from gengm.graphs.decomposable import best_decomposable
from gengm.graphs.edges import check_enumerable
from gengm.graphs.estimators.base import GraphEstimator
from gengm.graphs.flips import branch_and_bound, climb
from gengm.graphs.likelihood import certified_fit
from gengm.graphs.sample import Sample
from gengm.numerics.linalg import partial_correlations
from gengm.solvers.columns.closed_form import Ordered, regressions

_FEW_COLUMNS = 20  # Up to here, Newton's method makes the local search quick on any data.
_UNPROVED = (
    "The columns are so collinear that rounding leaves the graph's fit without a proof, though it "
    "comes from an exact formula. For a proof, use fewer columns, such as every tenth."
)


class PenalisedLikelihood(GraphEstimator):
    """Minimise ``n·logdet Σ̂_G + 4K·|E|·log p`` over the graphs whose fit exists.

    Parameters
    ----------
    K : float
        At 1, an edge costs about as much as the best false edge gains.
    search : {"auto", "exhaustive", "local", "decomposable"}
        ``"exhaustive"`` finds the best of all graphs, on at most 7 columns. ``"local"`` adds and
        removes edges until no single such move helps. ``"decomposable"`` does the same among the
        graphs whose fit has a closed form. ``"auto"`` is exhaustive up to 6 columns, decomposable
        on more than 20 nearly collinear ones, such as spectra, and otherwise local.
    nonparanormal, kind, precomputed, n_samples
        As for every `GraphEstimator`.

    Attributes
    ----------
    search_ : str
        The search that was made.
    local_ : bool
        True if the graph is only known to be better than those of its kind one edge away.
    criterion_ : float
        The minimum, for standardised columns.
    covariance_, precision_ : array, (p, p)
        The certified fit of the graph, in the units of the data.
    dual_gap_ : float
        That fit's proved gap: below 1e-6, or for the decomposable search what rounding allows.
    """

    def __init__(
        self,
        K: float = 1.0,
        search: str = "auto",
        *,
        nonparanormal: bool = False,
        kind: str = "auto",
        precomputed: bool = False,
        n_samples: int | None = None,
    ) -> None:
        self.K = K
        self.search = search
        self.nonparanormal = nonparanormal
        self.kind = kind
        self.precomputed = precomputed
        self.n_samples = n_samples

    def _select(self, sample: Sample) -> Mask:
        check_between(self.K, "K", 0)
        check_choice(self.search, "search", ("auto", "exhaustive", "local", "decomposable"))
        if self.search == "exhaustive":
            check_enumerable(sample.p, 7, "Use search='local'.")
        n, p, R = sample.n, sample.p, sample.correlation
        charge = 4 * self.K * math.log(p) / n
        # As a clique nears n columns its fit becomes exact, and any edge would seem to pay.
        adjacency = best_decomposable(R, charge, n // 2)
        left = regressions(R, Ordered.of(adjacency).earlier)[1]
        self.search_ = self.search
        if self.search == "auto":
            collinear = p > _FEW_COLUMNS and np.median(left) < COLLINEAR
            self.search_ = "exhaustive" if p <= 6 else "decomposable" if collinear else "local"
        self.local_ = self.search_ != "exhaustive"
        if self.search_ != "decomposable":
            steps = progress(climb(R, charge, adjacency), "Trying edges")
            adjacency = deque(steps, maxlen=1).pop()
        if self.search_ == "exhaustive":
            adjacency = branch_and_bound(R, charge, adjacency)
        if self.search_ == "decomposable":  # The fit is a formula, so its gap is only rounding.
            fit = certified_fit(sample, adjacency, 1e-6, max_iter=0)
            if fit.gap == math.inf:
                warnings.warn(_UNPROVED, ConvergenceWarning, stacklevel=3)
        else:
            fit = certified_fit(sample, adjacency, 1e-6)
            fit.warn_if_failed()
        self.criterion_ = n * (fit.objective - p + charge * adjacency.sum() / 2)
        units, self.dual_gap_ = np.outer(sample.scale, sample.scale), fit.gap
        self.covariance_, self.precision_ = fit.covariance * units, fit.precision / units
        return adjacency

    def _weights(self) -> Array:
        return partial_correlations(self.precision_)
