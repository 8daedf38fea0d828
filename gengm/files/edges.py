"""A graph as a list of pairs of column names."""

from collections.abc import Sequence
from pathlib import Path

from gengm._support.errors import Refusal
from gengm.files.sheets import Reader
from gengm.files.tables import listed
from gengm.files.text import key, respell

_HEADINGS = (("source", "target"), ("from", "to"), ("node1", "node2"))
# What R and pandas write above columns that have no names.
_DEFAULT_HEADINGS = (["V1", "V2"], ["X1", "X2"], ["0", "1"])


def read_edges(reader: Reader, path: Path, nodes: Sequence[str]) -> list[tuple[str, str]]:
    """The pairs under ``source`` and ``target``, or in the first two columns after any labels."""
    sheet, known = reader.sheet(path), set(nodes)
    first, rows = sheet.rows[0], sheet.rows[1:]
    keys = [key(cell) for cell in first.cells]
    if named := [pair for pair in _HEADINGS if set(pair) <= set(keys)]:
        a, b = map(keys.index, named[0])
    else:
        labelled = len(keys) > 2 and not any(row.cells[0] in known for row in sheet.rows)
        a, b = (1, 2) if sheet.corner or labelled else (0, 1)
        ends = first.cells[a : b + 1]
        if len(ends) < 2:
            raise Refusal(f"{path} needs two columns, for the two ends of each edge.")
        if known.intersection(respell(ends, nodes)) and not sheet.corner:
            if ends in _DEFAULT_HEADINGS:
                raise Refusal(
                    f"{path}, line {first.line}: {listed(ends)} could be an edge or the header. "
                    "Start the file with the header source,target."
                )
            rows = sheet.rows
        else:
            reader.note(f"Line {first.line} of {path.name}, {listed(ends)}, is read as its header.")
    for line, cells in rows:
        for end in (cells[a], cells[b]):
            if end not in known:
                raise Refusal(
                    f"{path}, line {line}: the data have no column {end!r}. Give each edge as "
                    f"two of the names {listed(nodes)}."
                )
    return [(cells[a], cells[b]) for _, cells in rows]
