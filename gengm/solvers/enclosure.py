"""`Enclosure`: limits on every entry, with the data's labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gengm.certificate.enclosure import Limits
from gengm.data.labels import Names
from gengm.posed import Posed


@dataclass(frozen=True, eq=False, repr=False)
class Enclosure:
    """Limits that hold every minimiser, in the data's units. Infinite ones prove nothing.

    Attributes
    ----------
    precision, direct_links : (lower, upper)
        Two arrays of the matrix's shape, or two data frames if the data have names. For several
        groups, each is a list of such pairs.
    """

    precision: Any
    direct_links: Any

    @classmethod
    def of(
        cls, problems: Sequence[Posed], limits: Sequence[tuple[Limits, Limits]], is_joint: bool
    ) -> "Enclosure":
        """Label each problem's ``limits``."""
        pairs = list(zip(problems, limits, strict=True))
        of_A = [_labelled(A, one.response_names, one.response_names) for one, (A, _) in pairs]
        of_T = [_labelled(T, one.response_names, one.predictor_names) for one, (_, T) in pairs]
        return cls(of_A, of_T) if is_joint else cls(of_A[0], of_T[0])

    def __repr__(self) -> str:
        said = []
        for name, pairs in vars(self).items():
            widths = [
                np.asarray(high - low)
                for low, high in (pairs if isinstance(pairs, list) else [pairs])
            ]
            if any(width.size for width in widths):
                said.append(f"{name} to within {max(w.max(initial=0.0) for w in widths):.1e}")
        return f"Enclosure({', '.join(said)})"


def _labelled(limits: Limits, rows: Names, columns: Names) -> Limits:
    if rows is None and columns is None:
        return limits
    from gengm.data.table import Table

    return Limits(*(Table(end, index=rows, columns=columns) for end in limits))
