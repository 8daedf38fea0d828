"""The cases of `gengm.audit` and an assertion, for a solver's own test suite.

This module does not import pytest.
"""

from typing import Any

from gengm.verification.auditing import verdict_on
from gengm.verification.cases import Case, cases

__all__ = ["Case", "assert_optimal", "cases"]


def assert_optimal(problem: Any, precision: Any, tol: float = 1e-6) -> None:
    """Raise an ``AssertionError`` with the verdict, unless ``precision`` is proved optimal.

    ``problem`` is any model that `gengm.verify` takes, such as that of a `Case`. In place of the
    precision, you may give a dict of the model's own variables.
    """
    __tracebackhide__ = True  # pytest then points at the caller's line.
    if not (verdict := verdict_on(problem, precision, tol)).optimal:
        raise AssertionError(str(verdict))
