"""`GenGM`: the model at given penalties."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, Self

import numpy as np

from gengm._support.errors import Refusal
from gengm._support.types import Indices, Mask
from gengm.data.labels import align_square
from gengm.estimators.base import GenGMBase, store
from gengm.estimators.training import Training

# This gap moves a link's frequency by far less than the draw of the subsamples does.
SUBSAMPLE_GAP = 1e-4


class GenGM(GenGMBase):
    """The partial graphical model with a structural prior, at given penalties.

    It centres and scales the data, solves `Problem`, and reports in the original units. The
    penalties and the structure refer to the scaled data. `GenGMBase` lists what a fit offers.

    Parameters
    ----------
    mu, lam, eta, beta, structure
        As in `Problem`. ``structure`` has no effect while ``eta`` is 0.
    separate : bool
        Give each response a lasso of its own, and then estimate Ωyy from their residuals, under
        ``lam``. The coefficients are then sparse, in place of the direct links.
    covariates : names or positions of columns of X, optional
        No penalty shrinks them, and they stand outside the structure. In a data frame they may be
        categories. ``structure`` and ``mu_weights`` may cover them or leave them out.
    mu_weights : array of shape (q, p) or (p,), optional
        Factors on μ: 0 leaves a link unpenalised, and infinity makes it a known zero. A predictor
        whose weights are all 0 is a covariate.
    links_penalty, precision_penalty : Penalty, optional
        What μ and λ multiply; ``L1()`` by default. They refer to the scaled data, but `Bounds` are
        in the original units.
    known_precision : array of shape (q, q), optional
        Hold Ωyy at this value, in the original units.
    standardize : True, "predictors" or False
        Which columns to scale to unit variance. All are centred.
    constraints : callable, optional
        Takes the CVXPY expressions ``(precision, direct_links)``, in the original units, and
        returns a list of constraints. The fit is certified under them.
    solver, tol, max_iter
        As in `solve`.
    """

    mu: Any
    lam: Any
    eta: float
    beta: float
    separate: bool

    def __init__(
        self,
        mu: Any = 0.1,
        lam: Any = 0.0,
        eta: float = 0.0,
        beta: float = 1.0,
        structure: Any = None,
        *,
        separate: bool = False,
        covariates: Any = None,
        mu_weights: Any = None,
        links_penalty: Any = None,
        precision_penalty: Any = None,
        known_precision: Any = None,
        standardize: bool | str = True,
        constraints: Callable[[Any, Any], Iterable[Any]] | None = None,
        solver: str = "auto",
        tol: float = 1e-6,
        max_iter: int = 1000,
    ) -> None:
        store(self, locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to predictors ``X`` (n, p) and responses ``y`` (n, q) or (n,), which may hold NaN."""
        weighted = np.ndim(self.mu) > 0 or isinstance(self.mu, Mapping)
        if not weighted and not (np.asarray(self.mu).dtype.kind in "iuf" and self.mu >= 0):
            raise Refusal(f"mu must not be negative, NaN or text, but is {self.mu!r}.")
        whole = self._prepare(X, y, sample_weight, mu=self.mu if weighted else None)
        lam = align_square(self.lam, "lam", self.response_names_)
        mu = 1.0 if weighted else float(self.mu)
        if self.separate and not whole.can_separate:
            raise Refusal(
                "separate=True cannot keep weights, constraints, a known precision or another "
                "links_penalty, and cannot fill in missing responses. Leave it False."
            )
        setting = {"mu": mu, "lam": lam, "eta": self.eta, "beta": self.beta}
        self._finish(whole, setting, self.separate)
        return self


def subsample_path(model: GenGMBase, rows: Indices) -> Callable[[float], Mask]:
    """The links of a fitted ``model`` on some of its rows, as a function of a factor on μ.

    Each fit starts from the one before. Covariates have no column in the mask. The responses are
    always fitted together, since only then do zeros mean that a link is not direct.
    """
    training, last = Training(model._rows[rows], model._spec), None
    tol = max(model._spec.tol, min(SUBSAMPLE_GAP, 100 * model._spec.tol))

    def links(factor: float) -> Mask:
        nonlocal last
        setting = {**model._setting, "mu": factor * model._setting["mu"]}
        last = training.fit(setting, tol, last)
        last.solution.warn_if_failed()
        return last.solution.direct_links != 0

    return links
