"""The one held-out likelihood, against SciPy's density."""

import numpy as np
import pytest
from scipy.stats import multivariate_normal

from gengm.numerics.gaussian import mean_log_density


@pytest.mark.parametrize("share", [0.0, 0.3])
def test_each_row_has_the_density_of_its_observed_cells(share):
    rng = np.random.default_rng(0)
    covariance, rows, weights = np.eye(4) + 0.7, rng.standard_normal((9, 4)), rng.random(9)
    rows[:, 1:][rng.random((9, 3)) < share] = np.nan
    densities = [
        multivariate_normal(cov=covariance[np.ix_(seen, seen)]).logpdf(row[seen])
        for row, seen in zip(rows, ~np.isnan(rows), strict=True)
    ]
    found = mean_log_density(rows, np.linalg.inv(covariance), weights)
    assert found == pytest.approx(np.average(densities, weights=weights), rel=1e-12)
