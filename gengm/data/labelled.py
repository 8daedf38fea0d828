"""A sparse structure matrix that remembers which predictors it is about."""

from typing import Any

import numpy as np
from scipy import sparse


class LabelledMatrix(sparse.csr_array):
    """A square ``csr_array`` with a name, and perhaps a place on a genetic map, for each row.

    Copies, pickles and multiples keep these. Any other operation gives a matrix without them.

    Attributes
    ----------
    names : tuple of length p, or None
    chromosomes : array of p strings, or None
    positions : array of shape (p,), or None
        In centimorgans.
    """

    names: tuple[Any, ...] | None = None
    chromosomes: Any = None
    positions: Any = None

    @classmethod
    def of(
        cls, matrix: Any, names: Any, chromosomes: Any = None, positions: Any = None
    ) -> "LabelledMatrix":
        """Attach labels to ``matrix``."""
        labelled = cls(matrix)
        labelled.names = None if names is None else tuple(names)
        labelled.chromosomes, labelled.positions = chromosomes, positions
        return labelled

    def reordered(self, at: Any) -> "LabelledMatrix":
        """The rows and columns ``at``, with their labels."""
        names = None if self.names is None else [self.names[k] for k in at]
        places = (None if a is None else a[at] for a in (self.chromosomes, self.positions))
        return self.of(sparse.csr_array(self)[at][:, at].sorted_indices(), names, *places)

    def copy(self) -> "LabelledMatrix":
        """A copy, with the labels."""
        return self._like(super().copy())

    def __mul__(self, other: Any) -> Any:
        return self._like(super().__mul__(other), np.isscalar(other))

    def __rmul__(self, other: Any) -> Any:
        return self._like(super().__rmul__(other), np.isscalar(other))

    def __truediv__(self, other: Any) -> Any:
        return self._like(super().__truediv__(other), np.isscalar(other))

    def _like(self, matrix: Any, keep: bool = True) -> Any:
        return self.of(matrix, self.names, self.chromosomes, self.positions) if keep else matrix
