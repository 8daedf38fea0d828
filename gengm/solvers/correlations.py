"""The partial correlation of each direct link.

It is taken given the other responses and the response's other linked predictors. These are all
that the response depends on, and unlike all p predictors they are seldom collinear. Their second
moments are the objective's own, ``M = Sxx + wL``.
"""

import numpy as np

from gengm._support.arrays import Array
from gengm._support.linalg import scales
from gengm.problem import Block, Point

# To bound the cost, a response's links are conditioned on each other in groups of this size.
GROUP = 1000
# On unit scale, this much variance is left to a predictor that others determine exactly.
FLOOR = 1e-11


def link_correlations(point: Point) -> Array:
    """``−T_ij / √(A_ii/v_ij + T_ij²)``, shape (q, p); ``v_ij`` is x_j's conditional variance."""
    problem, block, residual = point.problem, point.block, point.residual
    fitted = problem.data.Y.T - residual.Et
    Cyx = fitted @ block.Xt.T / problem.data.n + residual.w * residual.BtL  # BᵀM
    Cyy = point.R + Cyx @ residual.Bt.T
    correlations = np.zeros((problem.q, problem.p))
    for i, links in enumerate(point.T):
        linked, others = np.flatnonzero(links), np.delete(np.arange(problem.q), i)
        for start in range(0, len(linked), GROUP):
            at = linked[start : start + GROUP]
            M, cross = Block.of(problem, block.columns[at]).moment(residual.w), Cyx[others][:, at]
            joint = np.block([[M, cross.T], [cross, Cyy[others][:, others]]])
            # The prior's share of M may stand in for missing rows, but may not add variance.
            whole = problem.data.x_scale[block.columns[at]] ** 2
            variance = np.minimum(1 / _inverse_diagonal(joint)[: len(at)], whole)
            size = point.A[i, i] / variance + links[at] ** 2
            correlations[i, block.columns[at]] = -links[at] / np.sqrt(size)
    return correlations


def _inverse_diagonal(moment: Array) -> Array:
    scale = scales(moment.diagonal())
    unit_free = moment / np.outer(scale, scale) + FLOOR * np.eye(len(moment))
    return np.linalg.inv(unit_free).diagonal() / scale**2
