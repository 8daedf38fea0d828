"""The problems that other programs solve, from those programs' own parameters."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from gengm._support.checks import check_choice
from gengm._support.errors import Refusal
from gengm._support.types import Array
from gengm.data.arrays import as_matrix, is_symmetric
from gengm.data.labels import Names, align, check_rows, column_names, matrix_names
from gengm.data.moments import Data, dense, from_rows
from gengm.data.scaling import Columns
from gengm.penalties import L1, Bounds, Group, Penalty
from gengm.problem import Problem

_SKLEARN = {"Lasso", "ElasticNet", "MultiTaskLasso", "MultiTaskElasticNet", "GraphicalLasso"}


def from_spring(X: Any, Y: Any, lambda1: float, lambda2: float, structure: Any = None) -> Problem:
    """The problem of R's spring: ``mu = 2·lambda1``, ``eta = lambda2``, ``lam = 0``, ``beta = 1``.

    ``X`` (n, p) and ``Y`` (n, q) must be centred and scaled as they were for the fit.
    """
    return Problem(X, Y, mu=2 * lambda1, eta=lambda2, structure=structure)


def from_mega_cggm(X: Any, Y: Any, lambda_y: float, lambda_x: float) -> Problem:
    """The problem of mega-cggm with options ``-y`` and ``-x``: ``lam`` and ``mu``, with no prior.

    ``X`` (n, p) and ``Y`` (n, q) must be centred and scaled as they were for the fit.
    """
    return Problem(X, Y, mu=lambda_x, lam=lambda_y)


def from_glasso(S: Any, rho: Any, penalize_diagonal: bool = True) -> Problem:
    """The problem of R's ``glasso(S, rho)``, which penalises the diagonal unless told not to.

    ``S`` (q, q) is the matrix that it was given; R's ``cov`` divides by n − 1. ``rho`` is a number,
    a matrix, or a vector that stands for ``√(rho_i rho_j)``.
    """
    if np.ndim(rho) == 1:
        rho = as_matrix(align(rho, "rho", None, matrix_names(S)[1]), "rho")
        if rho.min() < 0:
            raise Refusal("rho must not be negative.")
        rho = np.sqrt(rho @ rho.T)
    return Problem.from_moments(S, lam=rho, precision_penalty=L1(diagonal=penalize_diagonal))


def from_huge(x: Any, lambda_: float) -> Problem:
    """The problem of R's ``huge(x, lambda, method = "glasso")``, whose diagonal is penalised.

    As in huge, a symmetric ``x`` is a covariance, and any other (n, q) gives its correlations.
    """
    if is_symmetric(cells := as_matrix(x, "x")):
        return from_glasso(x, lambda_)
    rows = replace(from_rows(cells[:, :0], x), Y=Columns.of(cells).values)
    return Problem(rows, None, lam=lambda_, precision_penalty=L1(diagonal=True))


def from_glmnet(
    X: Any,
    Y: Any,
    lambda_: float,
    alpha: float = 1.0,
    family: str = "gaussian",
    *,
    standardize: bool = True,
    intercept: bool = True,
    penalty_factor: Any = None,
) -> Problem:
    """The problem of R's glmnet, in the units of the raw ``X`` and ``Y``, like its coefficients.

    The arguments are glmnet's; ``family`` is ``"gaussian"`` for one response or ``"mgaussian"``
    for the multi-task lasso. Give `verify` the ``coefficients`` without the intercept.
    """
    check_choice(family, "family", ("gaussian", "mgaussian"))
    rows = from_rows(dense(X), Y)
    if family == "gaussian" and rows.Y.shape[1] > 1:
        raise Refusal("glmnet fits several responses only with family='mgaussian'.")
    columns = Columns.of(rows.X, standardize=standardize)
    factors = align(penalty_factor, "penalty_factor", None, column_names(X))
    # glmnet leaves out a column at Inf, and counts its factor as 1 when it rescales them.
    excluded = np.ravel(np.equal(factors, np.inf))
    factors = np.where(excluded, 1.0, np.ravel(factors)) if excluded.any() else factors
    factors = _per(factors, "penalty_factor", rows.X.shape[1], None)
    rows = _centred(rows) if intercept else rows
    mu, eta = _elastic_net(lambda_, alpha, "lambda_", "alpha")
    if family == "gaussian":  # glmnet scales y, and lambda with it, which suits only the ℓ1 term.
        eta /= rows.y_scale[0]
    weights = np.where(columns.constant | excluded, np.inf, mu * factors * columns.scale)
    return Problem(
        rows,
        None,
        mu=np.tile(weights, (rows.Y.shape[1], 1)),
        eta=eta,
        structure=sparse.diags_array(factors * columns.scale**2),
        known_precision=np.eye(rows.Y.shape[1]),
        links_penalty=Group() if family == "mgaussian" else None,
    )


def from_sklearn(estimator: Any, X: Any, y: Any = None, sample_weight: Any = None) -> Problem:
    """The problem that ``estimator.fit(X, y, sample_weight)`` solves in scikit-learn.

    ``estimator`` is a ``Lasso``, ``ElasticNet``, ``MultiTaskLasso``, ``MultiTaskElasticNet`` or
    ``GraphicalLasso``, or the fitted ``CV`` form of one. Give `verify` its ``precision_``, or
    ``coefficients=estimator.coef_.T``.
    """
    known = _SKLEARN | {f"{name}CV" for name in _SKLEARN}
    kind, alpha = class_of(estimator, "sklearn", known), alpha_of(estimator)
    if kind.startswith("GraphicalLasso"):
        if getattr(estimator, "covariance", None) == "precomputed":
            return Problem.from_moments(X, lam=alpha)
        return graph_of_rows(X, estimator.assume_centered).replace(lam=alpha)
    if y is None:
        raise Refusal(f"Give the responses y to which the {type(estimator).__name__} was fitted.")
    check_rows(X=X, sample_weight=sample_weight)
    rows = from_rows(dense(X), y)
    weights = _per(sample_weight, "sample_weight", len(rows.Y), None)
    share = getattr(estimator, "l1_ratio_", getattr(estimator, "l1_ratio", 1.0))
    mu, eta = _elastic_net(alpha, share, "alpha", "l1_ratio")
    penalty: Penalty = Group() if kind.startswith("MultiTask") else L1()
    if getattr(estimator, "positive", False):
        penalty += Bounds(upper=0)  # A link has the opposite sign to its coefficient.
    root = np.sqrt(weights)[:, None]
    if estimator.fit_intercept:
        rows = _centred(rows, weights)
    else:
        rows = replace(rows, X=root * rows.X, Y=root * rows.Y)
    identity = np.eye(rows.Y.shape[1])
    return Problem(rows, None, mu, eta=eta, known_precision=identity, links_penalty=penalty)


def class_of(estimator: Any, package: str, known: set[str]) -> str:
    """The name of its class, if that is itself one of the ``known`` ones of ``package``."""
    kind = type(estimator)
    if kind.__module__.partition(".")[0] != package or kind.__name__ not in known:
        raise Refusal(
            f"from_{package} knows {', '.join(sorted(known))} of {package}, but not "
            f"{kind.__module__}.{kind.__name__}. Even a subclass may solve another problem. If it "
            "solves the same, pass one of those with the same parameters."
        )
    return kind.__name__


def alpha_of(estimator: Any) -> Any:
    """The penalty that an estimator was given, or that it chose."""
    alpha = getattr(estimator, "alpha_", getattr(estimator, "alpha", None))
    if alpha is None:
        raise Refusal(f"Fit the {type(estimator).__name__} first, so that it has chosen its alpha.")
    return alpha


def graph_of_rows(X: Any, assume_centered: bool = False) -> Problem:
    """The likelihood of a graph on the covariance of ``X``, with divisor n and no penalty."""
    rows = from_rows(np.empty((len(X), 0)), X)
    return Problem(rows if assume_centered else _centred(rows), None)


def _elastic_net(level: float, share: float, *called: str) -> tuple[float, float]:
    """``mu`` and ``eta`` at Ωyy = I, where our objective is twice the usual one of a lasso."""
    if not (np.ndim(level) == np.ndim(share) == 0 and level >= 0 and 0 <= share <= 1):
        raise Refusal(f"{called[0]} must be one number of at least 0, and {called[1]} from 0 to 1.")
    return 2 * level * share, level * (1 - share)


def _per(weights: Any, label: str, size: int, names: Names) -> Array:
    """Weights with a mean of 1, as both programs rescale them."""
    if weights is None:
        return np.ones(size)
    values = as_matrix(align(weights, label, None, names), label).ravel()
    if len(values) != size or values.min() < 0 or not values.any():
        raise Refusal(f"{label} must be {size} numbers of at least 0, and not all 0.")
    return values / values.mean()


def _centred(rows: Data, weights: Array | None = None) -> Data:
    X, Y = (Columns.of(part, weights, standardize=False).values for part in (rows.X, rows.Y))
    return replace(rows, X=X, Y=Y)
