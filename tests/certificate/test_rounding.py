"""Rounding bounds at the edge of what floats can hold."""

import numpy as np

from gengm.certificate.rounding import of_log_det
from gengm.numerics.linalg import cholesky, inverse


def test_the_log_det_of_a_matrix_that_underflowed_has_no_bound():
    matrix = np.diag([5e-320, 9e-315])
    factor = cholesky(matrix)
    assert of_log_det(matrix, factor, inverse(factor), np.zeros((2, 2))) == np.inf
