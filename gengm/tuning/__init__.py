"""Folds, grids and the search over penalties."""
