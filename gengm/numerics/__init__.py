"""Linear algebra and small solvers that know nothing of the model."""
