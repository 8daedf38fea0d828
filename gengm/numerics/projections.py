"""The proximal maps of every cone and norm that is not of a matrix, in one compiled loop."""

import math

import numpy as np

from gengm._support.kernels import inner_kernel, kernel
from gengm._support.types import Array, Indices

# The six cones, and four costs that have a proximal map. `Cones` defines them.
KINDS = range(10)
ZERO, NONNEGATIVE, SECOND_ORDER, SEMIDEFINITE, EXPONENTIAL, POWER = KINDS[:6]
NORM, SQUARE, NUCLEAR, SORTED = KINDS[6:]
BISECTIONS = 60  # They narrow an interval to its last bit.
# `_exponential` bisects on asinh(r) up to this size, at which 1/r is lost in rounding.
WIDEST = 50.0


@kernel
def prox_of_vectors(
    v: Array, kind: Indices, ends: Indices, weight: Array, stiffness: Array
) -> Array:
    """`Cones.prox`, with the rows of matrices and sorted norms left as they are."""
    s, first = v.copy(), 0
    for k in range(len(ends)):
        end = ends[k]
        if kind[k] == NORM and end == first + 1:  # The usual case, which needs no root.
            reach = weight[k] / stiffness[k]
            s[first] -= min(max(v[first], -reach), reach)
        elif kind[k] == NORM:
            length, reach = _length(v, first, end), weight[k] / stiffness[k]
            _scale(s, first, end, 1 - reach / length if length > reach else 0.0)
        elif kind[k] == ZERO:
            s[first] = 0.0
        elif kind[k] == NONNEGATIVE:
            s[first] = max(v[first], 0.0)
        elif kind[k] == SQUARE:
            s[first] /= 1 + 2 * weight[k] / stiffness[k]
        elif kind[k] == SECOND_ORDER and _length(v, first + 1, end) > v[first]:
            length = _length(v, first + 1, end)
            s[first] = max(v[first] + length, 0.0) / 2
            _scale(s, first + 1, end, s[first] / length if s[first] else 0.0)
        elif kind[k] == EXPONENTIAL:
            s[first], s[first + 1], s[first + 2] = _exponential(v[first], v[end - 2], v[end - 1])
        elif kind[k] == POWER:
            s[first], s[first + 1], s[first + 2] = _power(
                v[first], v[end - 2], v[end - 1], weight[k]
            )
        first = end
    return s


@inner_kernel
def _length(v: Array, first: int, end: int) -> float:
    square = 0.0
    for i in range(first, end):
        square += v[i] ** 2
    return np.sqrt(square)


@inner_kernel
def _scale(s: Array, first: int, end: int, factor: float) -> None:
    for i in range(first, end):
        s[i] *= factor


@kernel
def _exponential(x: float, y: float, z: float) -> tuple[float, float, float]:
    """The nearest point with ``y·exp(x/y) ≤ z``.

    On the boundary it is ``a·(r, 1, eʳ)``, and what is cut off is ``b·(1, 1 − r, −e⁻ʳ)``. The first
    two entries give a and b for each r, and the third rises with r (Friberg, 2023).
    """
    if y > 0 and y * math.exp(x / y) <= z:  # In the cone.
        return x, y, z
    if x > 0 and x * math.exp(y / x - 1) <= -z:  # In its polar.
        return 0.0, 0.0, 0.0
    if x <= 0 and y <= 0:
        return x, 0.0, max(z, 0.0)
    low = max(math.asinh(1 - y / x) if x > 0 else -WIDEST, -WIDEST)
    high = min(math.asinh(x / y) if y > 0 else WIDEST, WIDEST)
    r = a = b = small = 0.0
    for _ in range(BISECTIONS):
        middle = (low + high) / 2
        r = math.sinh(middle)
        a, b = ((r - 1) * x + y) / (r * r - r + 1), (x - r * y) / (r * r - r + 1)
        small = math.exp(-abs(r))  # The excess is scaled by this, so that nothing overflows.
        excess = a - (b * small + z) * small if r > 0 else (a * small - z) * small - b
        low, high = (low, middle) if excess > 0 else (middle, high)
    if r < 0:
        return a * r, max(a, 0.0), a * small
    return x - b, y - b * (1 - r), z + b * small


@kernel
def _power(x: float, y: float, z: float, alpha: float) -> tuple[float, float, float]:
    """The nearest point with ``x^α·y^(1−α) ≥ |z|``, by bisection on its third entry."""
    if x >= 0 and y >= 0 and x**alpha * y ** (1 - alpha) >= abs(z):
        return x, y, z
    low, high = 0.0, abs(z)
    for _ in range(BISECTIONS):
        r = (low + high) / 2
        pull = r * (abs(z) - r)
        mean = _raised(x, alpha * pull) ** alpha * _raised(y, (1 - alpha) * pull) ** (1 - alpha)
        low, high = (r, high) if mean > r else (low, r)
    pull = low * (abs(z) - low)
    return _raised(x, alpha * pull), _raised(y, (1 - alpha) * pull), math.copysign(low, z)


@kernel
def _raised(x: float, pull: float) -> float:
    """The nonnegative root of ``u·(u − x) = pull``."""
    root = np.sqrt(x * x + 4 * pull)
    return (x + root) / 2 if x >= 0 else 2 * pull / (root - x)
