"""The true parameters, the constants that they fix, and the noise of a sample around them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from gengm._support.errors import Refusal
from gengm._support.types import Array
from gengm.data.arrays import as_matrix, as_symmetric
from gengm.data.labels import align, align_columns, align_square, check_rows, matrix_names
from gengm.theory.spectrum import as_square, extreme_eigenvalues


@dataclass(frozen=True, eq=False)
class Noise:
    """The random matrices ``A`` (q, q) of (2.3) and ``B`` (q, p) of (2.4).

    At η = 0 they are the gradient of the smooth objective at the truth.
    """

    A: Array
    B: Array

    @property
    def h_a(self) -> float:
        """The largest absolute entry of ``A``."""
        return float(np.abs(self.A).max())

    @property
    def h_b(self) -> float:
        """The largest absolute entry of ``B``."""
        return float(np.abs(self.B).max())


class Truth:
    """The parameters behind the data, and the constants of the theorem that depend on them alone.

    Parameters
    ----------
    precision : array of shape (q, q)
        The true Ωyy.
    direct_links : array of shape (q, p)
        The true Ωyx.
    structure, predictor_covariance : arrays or sparse matrices of shape (p, p), optional
        L and the true Σxx; each is the identity by default.
    """

    def __init__(
        self,
        precision: Any,
        direct_links: Any,
        structure: Any = None,
        predictor_covariance: Any = None,
    ) -> None:
        # The columns of these two name the responses and the predictors.
        y, x = matrix_names(precision)[1], matrix_names(direct_links)[1]
        self._names = x, y
        precision = align_square(precision, "precision", y)
        direct_links = align(direct_links, "direct_links", y, x)
        structure = align_square(structure, "structure", x)
        predictor_covariance = align_square(predictor_covariance, "predictor_covariance", x)
        self.precision: Array = as_symmetric(precision, "precision")
        self.direct_links: Array = as_matrix(np.atleast_2d(direct_links), "direct_links")
        self.q, self.p = self.direct_links.shape
        if self.q != len(self.precision):
            raise Refusal(
                f"direct_links must have one row for each of the {len(self.precision)} responses, "
                f"but has shape {self.direct_links.shape}."
            )
        self.structure = as_square(structure, "structure", self.p)
        self.predictor_covariance = as_square(predictor_covariance, "predictor_covariance", self.p)

    def h1_failures(self) -> list[str]:
        """A sentence for each part of hypothesis H1 that fails; empty if it holds."""
        spectra = self.spectra
        parts = {
            "The predictors' covariance Σxx is not positive definite.": spectra["Σxx"][0] > 0,
            "The precision Ωyy is not positive definite.": spectra["Ωyy"][0] > 0,
            "Ωyx is zero: no predictor is linked to a response.": self.direct_links.any(),
            "Ωyx L Ωyxᵀ is not positive definite: L gives no weight to the links of some "
            "response, or of some combination of responses.": spectra["TLT"][0] > 0,
        }
        return [failure for failure, holds in parts.items() if not holds]

    def noise(self, X: Any, Y: Any) -> Noise:
        """``A_n`` and ``B_n`` of a sample ``X`` (n, p), ``Y`` (n, q) with true mean zero."""
        check_rows(X=X, Y=Y)
        X = as_matrix(align_columns(X, "X", self._names[0]), "X")
        Y = as_matrix(align_columns(Y, "Y", self._names[1]), "Y")
        if X.shape != (len(Y), self.p) or Y.shape[1] != self.q or not len(Y):
            raise Refusal(
                f"X and Y must have shapes (n, {self.p}) and (n, {self.q}), "
                f"but have {X.shape} and {Y.shape}."
            )
        # Σxx cancels from both definitions, since Σyx = BᵀΣxx and Σyy = R + BᵀΣxx·B.
        n, means = len(Y), X @ self._coefficients
        A = (Y.T @ Y - means.T @ means) / n - self._covariance
        return Noise(A, 2 * (Y - means).T @ X / n)

    @property
    def support_size(self) -> int:
        """``|S|``: the nonzero entries of Ωyy, diagonal included, and of Ωyx."""
        return int(np.count_nonzero(self.precision) + np.count_nonzero(self.direct_links))

    @property
    def s_L(self) -> float:
        """(5.7): ``tr(Ωyy⁻¹ Ωyx L Ωyxᵀ)``."""
        return -float(np.vdot(self.direct_links.T, self.structure @ self._coefficients))

    @property
    def l_a(self) -> float:
        """(5.8): the largest absolute entry of ``BᵀLB``."""
        return float(np.abs(self._coefficients.T @ (self.structure @ self._coefficients)).max())

    @property
    def l_b(self) -> float:
        """(5.8): twice the largest absolute entry of ``LB``."""
        return 2 * float(np.abs(self.structure @ self._coefficients).max())

    @property
    def m_star(self) -> float:
        """``m*``: the largest variance of a predictor, plus that of a response's mean ``Bᵀx``."""
        B, Sigma = self._coefficients, self.predictor_covariance
        return float(Sigma.diagonal().max() + (B * (Sigma @ B)).sum(axis=0).max())

    @property
    def r(self) -> float:
        """(5.10): the radius within which the proof bounds the curvature. It needs H1."""
        self.require_h1()
        spectra = self.spectra
        r1 = spectra["Ωyy"][0] / 2
        share = (np.sqrt(10) - np.sqrt(7)) / np.sqrt(5) / np.sqrt(27 / 8)
        r2 = share * np.sqrt(spectra["TΣT"][1] / spectra["Σxx"][1])
        r3 = spectra["TLT"][0] / (4 * np.linalg.norm(self.structure @ self.direct_links.T, 2))
        r4 = (np.sqrt(2) - 1) * np.sqrt(spectra["TLT"][1] / spectra["L"][1])
        return float(min(r1, r2, r3, r4))

    @cached_property
    def spectra(self) -> dict[str, tuple[float, float]]:
        """The smallest and largest eigenvalues of Ωyy, Σxx, L, TLT and TΣT, where T is Ωyx."""
        T, L, Sigma = self.direct_links, self.structure, self.predictor_covariance
        matrices = {"Ωyy": self.precision, "Σxx": Sigma, "L": L}
        matrices |= {"TLT": T @ (L @ T.T), "TΣT": T @ (Sigma @ T.T)}
        return {name: extreme_eigenvalues(matrix) for name, matrix in matrices.items()}

    def require_h1(self) -> None:
        """Refuse parameters that the theorem does not cover, and say why."""
        if failures := self.h1_failures():
            raise Refusal(f"Hypothesis H1 fails, so the theorem is silent. {' '.join(failures)}")
        if self.spectra["L"][0] < 0:
            raise Refusal("structure is indefinite. It must be positive semidefinite.")

    @cached_property
    def _covariance(self) -> Array:
        if extreme_eigenvalues(self.precision)[0] <= 0:
            raise Refusal("precision is not positive definite, so it defines no model.")
        return np.linalg.inv(self.precision)

    @cached_property
    def _coefficients(self) -> Array:
        return -self.direct_links.T @ self._covariance
