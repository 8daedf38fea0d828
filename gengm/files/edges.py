"""A graph as a list of pairs of column names."""

from collections.abc import Sequence
from pathlib import Path

from gengm._support.errors import Refusal
from gengm.data.labels import listed
from gengm.files.sheets import Reader
from gengm.files.text import key, respell

_HEADINGS = (("source", "target"), ("from", "to"), ("node1", "node2"))
# What R and pandas write above columns that have no names.
_DEFAULT_HEADINGS = (["V1", "V2"], ["X1", "X2"], ["0", "1"])


def read_edges(reader: Reader, path: Path, nodes: Sequence[str]) -> list[tuple[str, str]]:
    """The pairs under ``source`` and ``target``, or in the first two columns after any labels."""
    sheet, known, top = reader.sheet(path), set(nodes), 1
    keys, line, corner = list(map(key, sheet.names)), sheet.lines[0], not sheet.names[0]
    if named := [pair for pair in _HEADINGS if set(pair) <= set(keys)]:
        a, b = map(keys.index, named[0])
    else:
        a, b = (1, 2) if corner or (keys[2:] and known.isdisjoint(sheet.column(0, 0))) else (0, 1)
        if len(ends := sheet.names[a : b + 1]) < 2:
            raise Refusal(f"{path} needs two columns, for the two ends of each edge.")
        top = int(corner or known.isdisjoint(respell(ends, nodes)))
        if top:
            reader.note(f"Line {line} of {path.name}, {listed(ends)}, is read as its header.")
        elif ends in _DEFAULT_HEADINGS:
            raise Refusal(
                f"{path}, line {line}: {listed(ends)} could be an edge or the header. "
                "Start the file with the header source,target."
            )
    edges = list(zip(sheet.column(a, top), sheet.column(b, top), strict=True))
    for line, edge in zip(sheet.lines[top:], edges, strict=True):
        if unknown := [end for end in edge if end not in known]:
            raise Refusal(
                f"{path}, line {line}: the data have no column {listed(unknown)}. Give each edge "
                f"as two of the names {listed(nodes)}."
            )
    if loops := sum(a == b for a, b in edges):
        reader.note(f"{path.name} joins a node to itself {loops} times; those lines are skipped.")
    return [(a, b) for a, b in edges if a != b]
