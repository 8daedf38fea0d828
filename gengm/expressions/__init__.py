"""A user's CVXPY expressions as they were written: their checks and their values."""
