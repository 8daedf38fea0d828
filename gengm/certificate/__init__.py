"""Proofs: a lower bound on the optimum, and what follows from it."""
