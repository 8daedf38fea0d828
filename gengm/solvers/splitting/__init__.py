"""Splitting methods, which need only a proximal map of each term."""
