"""The random generator that a user's seed stands for."""

from typing import Any

import numpy as np

from gengm._support.errors import Refusal


def as_generator(seed: Any) -> np.random.Generator:
    """NumPy's generator for ``seed``, which may be one already."""
    try:
        return np.random.default_rng(seed)
    except (TypeError, ValueError) as error:
        raise Refusal(f"A seed must be a whole number from 0 up, but is {seed!r}.") from error
