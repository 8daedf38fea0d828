"""`GenGM`: the model at given penalties."""

from collections.abc import Callable, Iterable
from typing import Any, Self

from gengm.estimators.base import GenGMBase
from gengm.estimators.sample import Sample


class GenGM(GenGMBase):
    """The partial graphical model with a structural prior, at given penalties.

    It centres and scales the data, solves `Problem`, and reports in the original units. The
    penalties and the structure refer to the scaled data. `GenGMBase` lists what a fit offers.

    Parameters
    ----------
    mu, lam, eta, beta, structure
        As in `Problem`. ``structure`` has no effect while ``eta`` is 0.
    known_precision : array of shape (q, q), optional
        Hold Ωyy at this value, in the original units.
    standardize : True, "predictors" or False
        Which columns to scale to unit variance. All are centred.
    constraints : callable, optional
        Takes the CVXPY expressions ``(precision, direct_links)``, in the original units, and
        returns a list of constraints. The fit is then conic, and not certified.
    solver, tol, max_iter
        As in `solve`.
    """

    def __init__(
        self,
        mu: Any = 0.1,
        lam: Any = 0.0,
        eta: float = 0.0,
        beta: float = 1.0,
        structure: Any = None,
        *,
        known_precision: Any = None,
        standardize: bool | str = True,
        constraints: Callable[[Any, Any], Iterable[Any]] | None = None,
        solver: str = "auto",
        tol: float = 1e-6,
        max_iter: int = 1000,
    ) -> None:
        self.mu = mu
        self.lam = lam
        self.eta = eta
        self.beta = beta
        self.structure = structure
        self.known_precision = known_precision
        self.standardize = standardize
        self.constraints = constraints
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to predictors ``X`` (n, p) and responses ``y`` (n, q) or (n,)."""
        sample = Sample.of(self._rows(X, y, sample_weight), self._settings(), self.mu, self.eta)
        problem = sample.problem.replace(lam=self.lam, beta=self.beta)
        self._keep(sample, sample.solve(problem))
        return self
