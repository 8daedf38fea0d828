"""The graphical lasso, by sweeps over the columns of the covariance."""
