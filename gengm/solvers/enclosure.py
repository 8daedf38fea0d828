"""`Enclosure`: limits on every entry, with the data's labels."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gengm.certificate.enclosure import Enclosed
from gengm.certificate.spread import Limits
from gengm.data.labels import Names
from gengm.posed import Posed
from gengm.solvers.parts import is_named


@dataclass(frozen=True, eq=False, repr=False)
class Enclosure:
    """Limits that hold every minimiser, in the data's units. Infinite ones prove nothing.

    Attributes
    ----------
    precision, direct_links : (lower, upper)
        Two arrays of the matrix's shape, or two data frames if the data have names. For several
        groups, each is a list of such pairs, and for a CVXPY program an empty list.
    parts : dict of (lower, upper)
        The same for each of your own variables, by its name. The limits of a complex one are
        complex, and hold its real and its imaginary part.
    """

    precision: Limits | list[Limits]
    direct_links: Limits | list[Limits]
    parts: dict[str, Limits]

    @classmethod
    def of(cls, problems: Sequence[Posed], limits: Enclosed, is_joint: bool) -> "Enclosure":
        """Label each problem's ``limits``."""
        pairs = list(zip(problems, limits.groups, strict=True))
        of_A = [_labelled(A, one.response_names, one.response_names) for one, (A, _) in pairs]
        of_T = [_labelled(T, one.response_names, one.predictor_names) for one, (_, T) in pairs]
        return cls(of_A, of_T, limits.parts) if is_joint else cls(of_A[0], of_T[0], limits.parts)

    def __repr__(self) -> str:
        said = []
        named = {name: limits for name, limits in self.parts.items() if is_named(name)}
        ours = ("precision", self.precision), ("direct_links", self.direct_links)
        for name, limits in (*ours, *named.items()):
            groups = limits if isinstance(limits, list) else [limits]
            widths = np.abs(np.concatenate([[], *(np.ravel(high - low) for low, high in groups)]))
            if widths.size:
                said.append(f"{name} to within {widths.max():.1e}")
        return f"Enclosure({', '.join(said)})"


def _labelled(limits: Limits, rows: Names, columns: Names) -> Limits:
    if rows is None and columns is None:
        return limits
    from gengm.data.table import Table

    return Limits(*(Table(end, index=rows, columns=columns) for end in limits))
