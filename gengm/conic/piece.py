"""`Piece`: one term or constraint as a `Form`, with the variables that its columns belong to."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from gengm._support.types import Array, Indices
from gengm.numerics.cones import triangle
from gengm.numerics.form import Form

MAX_TEXT = 240  # Characters of a term's printed form.


@dataclass(frozen=True, eq=False)
class Unknown:
    """A matrix of unknowns. ``places`` numbers its entries, with −1 for one that is always zero.

    The ``key`` of Ωyy and Ωyx is "A" or "T". That of a user's ``variable`` is its id.
    """

    key: Any
    places: Indices
    variable: Any = None

    @classmethod
    def precision(cls, q: int, group: int = 0) -> "Unknown":
        """The upper triangle of a group's Ωyy."""
        return cls(("A", group), triangle(q)[3])

    @classmethod
    def links(cls, q: int, p: int, group: int = 0) -> "Unknown":
        """A group's Ωyx, row by row."""
        return cls(("T", group), np.arange(q * p).reshape(q, p))

    @property
    def size(self) -> int:
        """The number of unknowns."""
        return int(self.places.max(initial=-1)) + 1

    def matrix(self, values: Array) -> Array:
        """The array that holds these ``values``."""
        return np.append(values, 0.0)[self.places]

    def vector(self, matrix: Any) -> Array:
        """The values in ``matrix``."""
        values = np.zeros(self.size + 1)
        values[self.places] = matrix
        return values[:-1]


class Leaf(NamedTuple):
    """An Ωyy or an Ωyx in CVXPY: ``matrix`` is ``variable`` over ``unit``."""

    matrix: Any
    variable: Any
    unit: Any
    unknown: Unknown


@dataclass(frozen=True, eq=False)
class Source:
    """What a piece was written as: its CVXPY ``parts`` by name, in these ``leaves``.

    ``parameters`` has each parameter with its value at the time.
    """

    name: str
    parts: Sequence[tuple[str, Any]] = ()
    leaves: Sequence[Leaf] = ()
    parameters: Sequence[tuple[Any, Any]] = ()

    @property
    def text(self) -> str:
        """The printed form, with the parameters' values."""
        text = "; ".join(self._printed(part, MAX_TEXT) for _, part in self.parts[:3])
        values = "".join(f", {p.name()} = {value:g}" for p, value in self.parameters if not p.ndim)
        return text + "; …" * (len(self.parts) > 3) + values

    def _printed(self, part: Any, most: int) -> str:
        """``part`` on one line, without the entries of its arrays."""
        text = str(part)
        for leaf in self.leaves:
            kind, group = leaf.unknown.key
            name = "precision" if kind == "A" else "direct_links"
            text = text.replace(str(leaf.matrix), name + f"[{group}]" * self.is_joint)
        text = re.sub(
            r"\[\[[-+\d\s.e\[\]inf]*\]\]|\[[-+\d\s.einf]{30,}\]", "[…]", " ".join(text.split())
        )
        return text if len(text) <= most else text[: most - 1] + "…"

    @property
    def is_joint(self) -> bool:
        """Whether the leaves are those of several groups."""
        return any(leaf.unknown.key[1] for leaf in self.leaves)

    def violations(self, values: dict[Any, Array]) -> list[tuple[float, str, str]]:
        """Each constraint's violation at the unknowns' ``values``, with its name and its text."""
        rules = [(name, part) for name, part in self.parts if hasattr(part, "violation")]
        wanted = {v: values.get(v.id) for _, rule in rules for v in rule.variables()}
        wanted |= {
            own.variable: values[own.unknown.key] * own.unit
            for own in self.leaves
            if own.unknown.key in values
        }
        wanted |= dict(self.parameters)
        before = {leaf: leaf.value for leaf in wanted}
        try:
            for leaf, value in wanted.items():
                leaf.save_value(value)
            with np.errstate(all="ignore"):
                amounts = [float(np.max(np.abs(rule.residual))) for _, rule in rules]
            return [
                (a, name, self._printed(rule, 80))
                for a, (name, rule) in zip(amounts, rules, strict=True)
            ]
        finally:
            for leaf, value in before.items():
                leaf.save_value(value)


@dataclass(frozen=True, eq=False)
class Piece:
    """The first columns of ``form`` are those of ``unknowns``, in turn. The rest are its own."""

    form: Form
    unknowns: tuple[Unknown, ...]
    source: Source

    def in_group(self, group: int, weight: float) -> "Piece":
        """A piece of one problem, as part of a model in which that is a group of this weight."""

        def moved(unknown: Unknown) -> Unknown:
            return (
                replace(unknown, key=(unknown.key[0], group))
                if unknown.variable is None
                else unknown
            )

        leaves = [leaf._replace(unknown=moved(leaf.unknown)) for leaf in self.source.leaves]
        source = replace(self.source, name=f"{self.source.name} of group {group}", leaves=leaves)
        return Piece(self.form.times(weight), tuple(map(moved, self.unknowns)), source)
