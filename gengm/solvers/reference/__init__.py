"""The independent references: conic solvers, and the paper's own alternation."""
