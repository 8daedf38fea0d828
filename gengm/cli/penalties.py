"""The penalties that the command line can name."""

from enum import StrEnum
from typing import Annotated, Any

from typer import Option


class Links(StrEnum):
    """A penalty on the direct links."""

    l1 = "l1"
    group = "group"
    sparse_group = "sparse-group"
    fused = "fused"
    nuclear = "nuclear"
    positive = "positive"
    negative = "negative"


Penalty = Annotated[
    Links,
    Option(help="What --mu charges. positive and negative are l1 with direct effects of one sign."),
]
Mtp2 = Annotated[
    bool, Option("--mtp2", help="Allow only positive partial correlations between responses.")
]


def penalties(links: Links, mtp2: bool, L: Any = None) -> dict[str, Any]:
    """The arguments of an estimator or a `Problem`; a map ``L`` says which markers to fuse."""
    from gengm.penalties import L1, Bounds, Fused, Group, Nuclear
    from gengm.structures import map_of

    neighbours = None
    if map_of(L) is not None:
        neighbours = [(L.names[j], L.names[k]) for j, k in zip(*L.nonzero(), strict=True) if j < k]

    # An entry of Ω has the opposite sign to the dependence.
    positive = L1() + Bounds(upper=0)
    named = {
        Links.l1: None,
        Links.group: Group(),
        Links.sparse_group: 0.5 * L1() + 0.5 * Group(),
        Links.fused: 0.5 * L1() + 0.5 * Fused(neighbours),
        Links.nuclear: Nuclear(),
        Links.positive: positive,
        Links.negative: L1() + Bounds(lower=0),
    }
    return {"links_penalty": named[links], "precision_penalty": positive if mtp2 else None}
