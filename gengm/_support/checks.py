"""Checks of settings, and the refusal of work that would not finish."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

from gengm._support.errors import Refusal


def check_choice(value: Any, label: str, choices: Collection[str]) -> None:
    """Refuse a ``value`` that is not among ``choices``."""
    if not isinstance(value, str) or value not in choices:
        raise Refusal(f"{label} must be one of {', '.join(map(repr, choices))}, but is {value!r}.")


def check_between(value: Any, label: str, low: float, high: float = math.inf) -> None:
    """Refuse a ``value`` that is not strictly between ``low`` and ``high``."""
    if not isinstance(value, Real) or not low < float(value) < high:
        span = f"above {low}" if high == math.inf else f"between {low} and {high}"
        raise Refusal(f"{label} must be a number {span}, but is {value!r}.")


def check_size(count: int, things: str, limit: int, way_out: str) -> None:
    """Refuse to go through more than ``limit`` of ``things``."""
    if count > limit:
        raise Refusal(
            f"This would go through {_spell(count)} {things}; the limit is {_spell(limit)}. "
            f"{way_out}"
        )


def _spell(count: int) -> str:
    # Counts of graphs outgrow a float.
    if count < 10**12:
        return f"{count:,}"
    exponent, fraction = divmod(math.log10(count), 1)
    return f"{10**fraction:.1f}e{exponent:.0f}"


def as_count(value: Any, label: str, least: int = 1) -> int:
    """``value`` as an integer of at least ``least``."""
    if not isinstance(value, Integral) or value < least:
        raise Refusal(f"{label} must be an integer of at least {least}, but is {value!r}.")
    return int(value)
