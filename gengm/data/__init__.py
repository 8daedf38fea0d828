"""All that turns a user's table into arrays: labels, checks, scaling and moments."""
