"""The problems that other programs solve, from those programs' own parameters."""

from typing import Any

from gengm.problem import Problem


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
