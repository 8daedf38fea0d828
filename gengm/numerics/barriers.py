"""A barrier for each of the `Cones`, and a smooth stand-in for each norm and square.

Near the boundary a Hessian has lost its small eigenvalues to rounding, but its root has not. So
each function gives a root, whose rows come from

    ∇²(−log ψ) = ∇ψ∇ψᵀ/ψ² − ∇²ψ/ψ,   for a concave ψ.

Each takes a batch of cones of one shape, with one in each row of ``s``. Outside a cone the value is
infinite or NaN.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gengm._support.types import Array, Indices
from gengm.numerics import projections as kinds
from gengm.numerics.cones import Cones, packed, symmetric


class Local(NamedTuple):
    """For each cone of a batch, its gradient and a ``root`` R of its Hessian RᵀR."""

    gradient: Array
    root: Array


def value(cones: Cones, s: Array, mu: float) -> float:
    """The sum of the barriers, and of the smoothed costs over ``mu``.

    A second-order cone is given as ``(s₀ + s₁, s₀ − s₁, s₂, …)``, whose first two entries may
    differ by more digits than a double has.
    """
    total = 0.0
    for kind, at, rows in _batches(cones):
        own, weight = s[rows], cones.weight[at]
        if kind == kinds.SQUARE:
            total += float(weight @ own[:, 0] ** 2) / mu
        elif kind in (kinds.NORM, kinds.NUCLEAR):
            sizes = _singular_values(own, cones.height[at[0]])
            t = 1 + np.hypot(1, sizes * weight[:, None] / mu)
            total += (t - np.log(t)).sum()
        else:
            total -= np.log(_margins(kind, own, weight, cones.height[at[0]])).sum()
    return float(total) if np.isfinite(total) else np.inf


def derivatives(cones: Cones, s: Array, mu: float) -> Iterator[tuple[Indices, Local]]:
    """The rows of each batch of cones, with the derivatives of `value` in them."""
    for kind, at, rows in _batches(cones):
        own, weight, height = s[rows], cones.weight[at], cones.height[at[0]]
        match kind:
            case kinds.NONNEGATIVE:
                yield rows, Local(-1 / own, 1 / own[:, None])
            case kinds.SECOND_ORDER:
                yield rows, _second_order(own)
            case kinds.SEMIDEFINITE:
                yield rows, _semidefinite(own, height)
            case kinds.EXPONENTIAL:
                yield rows, _exponential(own)
            case kinds.POWER:
                yield rows, _power(own, weight)
            case kinds.SQUARE:
                curvature = 2 * weight[:, None] / mu
                yield rows, Local(curvature * own, np.sqrt(curvature)[:, None])
            case kinds.NORM:
                yield rows, _norm(own, mu / weight)
            case kinds.NUCLEAR:
                yield rows, _nuclear(own, mu / weight, height)


def _batches(cones: Cones) -> Iterator[tuple[int, Indices, Indices]]:
    for kind in range(kinds.NONNEGATIVE, kinds.NUCLEAR + 1):
        for at, rows in cones.alike(kind):
            yield kind, at, rows


def _margins(kind: int, s: Array, alpha: Array, side: int) -> Array:
    """The concave functions ψ that are all positive inside the cone."""
    if kind == kinds.SECOND_ORDER:
        u, v, w = s[:, 0], s[:, 1], s[:, 2:]
        return np.array([u, v - (w * w).sum(axis=1) / u])
    if kind == kinds.EXPONENTIAL:
        x, y, z = s.T
        return np.array([y, z, y * np.log(z / y) - x])
    if kind == kinds.POWER:
        x, y, z = s.T
        mean = x**alpha * y ** (1 - alpha)
        return np.array([x, y, mean - z, mean + z])
    if kind == kinds.SEMIDEFINITE:
        try:
            return np.linalg.cholesky(symmetric(s, side)).diagonal(axis1=1, axis2=2) ** 2
        except np.linalg.LinAlgError:
            return np.zeros(1)
    return s


def _of_logarithms(slopes: list[Array], margins: Array, curvature: Array) -> Local:
    """The sum of −log ψ, from each ∇ψ and ψ, and a root of the sum of −∇²ψ/ψ."""
    rows = np.stack([slope / psi[:, None] for slope, psi in zip(slopes, margins, strict=True)], 1)
    return Local(-rows.sum(axis=1), np.concatenate([rows, curvature], axis=1))


def _second_order(s: Array) -> Local:
    axes, margins = np.eye(s.shape[1]), _margins(kinds.SECOND_ORDER, s, s, 0)
    ratio = s[:, 2:] / s[:, :1]
    slope = np.column_stack([(ratio * ratio).sum(axis=1), np.ones(len(s)), -2 * ratio])
    bends = axes[2:] - ratio[:, :, None] * axes[0]
    return _of_logarithms(
        [axes[0], slope], margins, np.sqrt(2 / margins.prod(0))[:, None, None] * bends
    )


def _exponential(s: Array) -> Local:
    (_, y, z), axes, margins = s.T, np.eye(3), _margins(kinds.EXPONENTIAL, s, s, 0)
    slope = np.column_stack([-np.ones(len(s)), np.log(z / y) - 1, y / z])
    bend = np.sqrt(y / margins[2])[:, None] * np.column_stack([0 * y, 1 / y, -1 / z])
    return _of_logarithms([axes[1], axes[2], slope], margins, bend[:, None])


def _power(s: Array, alpha: Array) -> Local:
    (x, y, _), axes, margins = s.T, np.eye(3), _margins(kinds.POWER, s, alpha, 0)
    mean = margins[2:].mean(axis=0)
    slope = mean[:, None] * np.column_stack([alpha / x, (1 - alpha) / y, 0 * x])
    size = np.sqrt(alpha * (1 - alpha) * mean * (1 / margins[2:]).sum(axis=0))
    bend = size[:, None] * np.column_stack([1 / x, -1 / y, 0 * x])
    slopes = [axes[0], axes[1], slope - axes[2], slope + axes[2]]
    return _of_logarithms(slopes, margins, bend[:, None])


def _semidefinite(s: Array, side: int) -> Local:
    """With S = LLᵀ, the root takes dS to ``L⁻¹·dS·L⁻ᵀ``."""
    inverse = np.linalg.inv(np.linalg.cholesky(symmetric(s, side)))
    moves = symmetric(np.eye(s.shape[1]), side)
    root = packed(inverse[:, None] @ moves @ inverse.mT[:, None]).mT
    return Local(-packed(inverse.mT @ inverse), root)


def _singular_values(s: Array, height: int) -> Array:
    """Those of the matrices in ``s``. With no height they are vectors, which have one."""
    if not height:
        return np.linalg.norm(s, axis=1, keepdims=True)
    return np.linalg.svd(s.reshape(len(s), -1, height), compute_uv=False)


def _norm(s: Array, width: Array) -> Local:
    """The least ``t/width − log(t² − ‖s‖²)``, which rounds the kink over that ``width``."""
    length = np.linalg.norm(s, axis=1)
    radius = np.hypot(width, length)
    t = width + radius
    direction = s / np.where(length > 0, length, 1.0)[:, None]
    along = direction[:, :, None] * direction[:, None]
    across = np.eye(s.shape[1]) - along
    root = across / np.sqrt(width * t)[:, None, None] + along / np.sqrt(radius * t)[:, None, None]
    return Local(s / (width * t)[:, None], root)


def _nuclear(s: Array, width: Array, height: int) -> Local:
    """`_norm` of each singular value ``width·sinh(2a)``, whose slope is ``tanh(a)/width``.

    In the singular vectors, and padded to a square, the symmetric and the skew part of a move have
    the curvatures ``1/(2·width²·cosh(a_i)·cosh(a_j)·cosh(a_i ± a_j))``.
    """
    count, size = s.shape
    left, values, right = np.linalg.svd(s.reshape(count, -1, height))
    rank, side = values.shape[1], max(size // height, height)
    a = np.zeros((count, side))
    a[:, :rank] = np.arcsinh(values / width[:, None]) / 2
    slopes = np.tanh(a[:, None, :rank]) / width[:, None, None]
    gradient = (left[:, :, :rank] * slopes) @ right[:, :rank]
    moves = np.zeros((count, size, side, side))
    turned = np.einsum("kai,kjb->kabij", left, right)
    moves[:, :, : size // height, :height] = turned.reshape(count, size, -1, height)
    i, j = a[:, None, :, None], a[:, None, None, :]
    common = 8 * width[:, None, None, None] ** 2 * np.cosh(i) * np.cosh(j)
    root = (moves + moves.mT) / np.sqrt(common * np.cosh(i + j))
    root += (moves - moves.mT) / np.sqrt(common * np.cosh(i - j))
    return Local(gradient.reshape(count, size), root.reshape(count, size, -1).mT)
