"""The latent, joint and time-varying models that other programs solve, from their parameters."""

from collections.abc import Callable, Sequence
from itertools import combinations, pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from gengm._support.checks import check_choice
from gengm._support.errors import Refusal
from gengm._support.types import Array
from gengm.data.arrays import as_matrix
from gengm.data.labels import check_rows
from gengm.penalties import L1
from gengm.problem import Problem
from gengm.verification.peers import alpha_of, class_of, graph_of_rows

if TYPE_CHECKING:
    from gengm.conic import Formulation


def from_gglasso(
    S: Any,
    lambda1: float,
    lambda2: float = 0.0,
    reg: str = "GGL",
    *,
    mu1: Any = None,
    n_samples: Any = None,
) -> "Problem | Formulation":
    """The problem of GGLasso's ``ADMM_SGL`` for one matrix ``S``, or of ``ADMM_MGL`` for several.

    The arguments are theirs. ``"FGL"`` fuses neighbouring groups. With ``mu1`` the model is the
    latent one, whose variables are "Theta" and "L", or for several groups "Theta0", "L0" and so on.
    Give `verify` those as ``parts``, and otherwise its ``Theta``.
    """
    check_choice(reg, "reg", ("GGL", "FGL"))
    is_joint = np.ndim(S) == 3
    problems = [Problem.from_moments(one) for one in (S if is_joint else [S])]
    weights = _per_group(1.0 if n_samples is None else n_samples, "n_samples", len(problems))
    if not is_joint and mu1 is None:
        return problems[0].replace(lam=lambda1)
    if mu1 is None:
        model = _joint(problems, weights, lambda1)
        graphs = model.precision
    else:
        model = _formulate(problems, weights) if is_joint else _formulate(problems[0])
        graphs = _less_low_rank(model, ("Theta", "L"), "mu1", _per_group(mu1, "mu1", len(problems)))
        model.terms["lambda1"] = lambda1 * sum(_l1(_entries(graph)) for graph in graphs)
    if is_joint and reg == "GGL":
        model.terms["lambda2"] = lambda2 * _across(graphs)
    elif is_joint:
        model.terms["lambda2"] = lambda2 * sum(_l1(_entries(B - A)) for A, B in pairwise(graphs))
    return model


def from_jgl(
    Y: Sequence[Any],
    penalty: str,
    lambda1: float,
    lambda2: float,
    weights: Any = "equal",
    penalize_diagonal: bool = False,
) -> "Formulation":
    """The problem of R's ``JGL``, where ``Y`` has one table of rows for each class.

    Its fused penalty is on all pairs of classes, and always on the diagonal too. Give `verify` the
    ``theta`` of a fit with ``return.whole.theta = TRUE``.
    """
    check_choice(penalty, "penalty", ("fused", "group"))
    problems = [graph_of_rows(rows) for rows in Y]
    if isinstance(weights, str):
        check_choice(weights, "weights", ("equal", "sample.size"))
        weights = 1.0 if weights == "equal" else _shares_of_rows(Y)
    model = _joint(problems, _per_group(weights, "weights", len(Y)), lambda1, penalize_diagonal)
    if penalty == "group":
        model.terms["lambda2"] = lambda2 * _across(model.precision, penalize_diagonal)
    else:
        model.terms["lambda2"] = lambda2 * sum(
            _l1(B - A) for A, B in combinations(model.precision, 2)
        )
    return model


def from_nilearn(estimator: Any, subjects: Sequence[Any]) -> "Formulation":
    """The problem of nilearn's ``GroupSparseCovariance``, or of its fitted ``CV`` form.

    Give `verify` the list ``list(estimator.precisions_.T)``.
    """
    class_of(estimator, "nilearn", {"GroupSparseCovariance", "GroupSparseCovarianceCV"})
    model = _formulate([graph_of_rows(rows) for rows in subjects], _shares_of_rows(subjects))
    model.terms["alpha"] = alpha_of(estimator) * _across(model.precision)
    return model


def from_regain(estimator: Any, X: Any, y: Any = None) -> "Problem | Formulation":
    """The problem that ``estimator.fit(X, y)`` solves in regain 0.4.

    ``estimator`` is a ``GraphicalLasso``, a ``LatentGraphicalLasso`` or a ``TimeGraphicalLasso``.
    The last two penalise the diagonal. Give `verify` its ``precision_``, as a list for several
    periods, or ``parts={"precision_": ..., "latent_": ...}`` for the latent model.
    """
    known = {"GraphicalLasso", "LatentGraphicalLasso", "TimeGraphicalLasso"}
    kind, alpha = class_of(estimator, "regain", known), alpha_of(estimator)
    is_centred = estimator.assume_centered
    if kind == "GraphicalLasso":
        return graph_of_rows(X, is_centred).replace(lam=alpha)
    if kind == "LatentGraphicalLasso":
        model = _formulate(graph_of_rows(X, is_centred))
        (graph,) = _less_low_rank(
            model, ("precision_", "latent_"), "tau", np.array([estimator.tau])
        )
        model.terms["alpha"] = alpha * _l1(graph)
        return model
    if y is None:
        raise Refusal("Give the periods y to which the TimeGraphicalLasso was fitted.")
    check_rows(X=X, y=y)
    check_choice(estimator.psi, "psi", penalties := _of_change())
    periods = [as_matrix(X, "X")[np.ravel(y) == label] for label in np.unique(y)]
    problems = [graph_of_rows(rows, is_centred) for rows in periods]
    model = _joint(problems, np.array([len(rows) for rows in periods], float), alpha, diagonal=True)
    changes = [penalties[estimator.psi](B - A) for A, B in pairwise(model.precision)]
    model.terms["beta"] = estimator.beta * sum(changes)
    return model


def _of_change() -> dict[str, Callable[[Any], Any]]:
    """The penalties of regain on the change from one period to the next, by its name for each."""
    import cvxpy as cp

    return {
        "laplacian": cp.sum_squares,
        "l1": _l1,
        "l2": lambda change: cp.sum(cp.norm(change, axis=0)),
    }


def _formulate(problems: Any, weights: Array | None = None) -> "Formulation":
    from gengm.conic import formulate  # It loads CVXPY.

    return formulate(problems, weights)


def _joint(
    problems: list[Problem], weights: Array, level: float, diagonal: bool = False
) -> "Formulation":
    """The ``weights`` of these programs are on the likelihoods, and not on the ℓ1 penalty."""
    pairs, penalty = zip(problems, weights, strict=True), L1(diagonal=diagonal)
    own = [one.replace(lam=level / weight, precision_penalty=penalty) for one, weight in pairs]
    return _formulate(own, weights)


def _less_low_rank(
    model: "Formulation", names: tuple[str, str], term: str, levels: Array
) -> list[Any]:
    """Write each precision as a graph less a part of low rank, and return the graphs."""
    import cvxpy as cp

    is_joint, graphs, costs = isinstance(model.precision, list), [], []
    for k, A in enumerate(model.precision if is_joint else [model.precision]):
        of_graph, of_rest = (f"{name}{k}" if is_joint else name for name in names)
        graphs.append(cp.Variable(A.shape, symmetric=True, name=of_graph))
        low_rank = cp.Variable(A.shape, PSD=True, name=of_rest)
        model.constraints.append(graphs[-1] - low_rank == A)
        costs.append(levels[k] * cp.trace(low_rank))
    model.terms[term] = sum(costs)
    return graphs


def _entries(matrix: Any, diagonal: bool = False) -> Any:
    """The entries of both triangles in a vector, with the ``diagonal`` if that is asked for."""
    return matrix[np.nonzero(diagonal | ~np.eye(matrix.shape[0], dtype=bool))]


def _l1(values: Any) -> Any:
    import cvxpy as cp

    return cp.sum(cp.abs(values))


def _across(matrices: Sequence[Any], diagonal: bool = False) -> Any:
    """The sum of each entry's Euclidean norm across the groups."""
    import cvxpy as cp

    return cp.sum(cp.norm(cp.vstack([_entries(own, diagonal) for own in matrices]), axis=0))


def _shares_of_rows(tables: Sequence[Any]) -> Array:
    rows = np.array([len(table) for table in tables], float)
    return rows / rows.sum()


def _per_group(values: Any, label: str, count: int) -> Array:
    found = as_matrix(np.ravel(values), label).ravel()
    if len(found) not in (1, count) or not (found > 0).all():
        raise Refusal(f"{label} must be one positive number, or one for each of {count} groups.")
    return np.broadcast_to(found, count)
