"""`Piece`: one term or constraint as a `Form`, with the variables that its columns belong to."""

import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gengm._support.types import Array, Indices
from gengm.numerics.cones import triangle
from gengm.numerics.form import Form

if TYPE_CHECKING:
    from gengm.expressions.evaluation import Condition

MAX_TEXT = 240  # Characters of a term's printed form.
MAX_PRINTED = 3  # Parts of one source.
MOMENTS = "The second moments"  # The name of a source that is the linear part of a likelihood.


class Imaginary(NamedTuple):
    """The imaginary part of a matrix is ``signs`` times the unknowns at its ``places``."""

    places: Indices
    signs: Array


@dataclass(frozen=True, eq=False)
class Unknown:
    """A matrix of unknowns. ``places`` numbers its entries, with −1 for one that is always zero.

    The ``key`` of Ωyy and Ωyx is "A" or "T" with the group's number, or with a token for a
    likelihood that was found. That of a user's ``variable`` is that variable.
    """

    key: Any
    places: Indices
    variable: Any = None
    imaginary: Imaginary | None = None

    @classmethod
    def precision(cls, q: int, group: Hashable = 0) -> "Unknown":
        """The upper triangle of a group's Ωyy."""
        return cls(("A", group), triangle(q)[3])

    @classmethod
    def links(cls, q: int, p: int, group: Hashable = 0) -> "Unknown":
        """A group's Ωyx, row by row."""
        return cls(("T", group), np.arange(q * p).reshape(q, p))

    @property
    def size(self) -> int:
        """The number of unknowns."""
        last = self if self.imaginary is None else self.imaginary
        return int(max(self.places.max(initial=-1), last.places.max(initial=-1))) + 1

    def matrix(self, values: Array) -> Array:
        """The array that holds these ``values``."""
        padded = np.append(values, 0.0)
        if self.imaginary is None:
            return padded[self.places]
        return padded[self.places] + 1j * self.imaginary.signs * padded[self.imaginary.places]

    def assign(self, values: Array) -> None:
        """Leave these ``values`` in the user's variable, if this is one."""
        if self.variable is not None:
            from gengm.expressions import internals  # It loads CVXPY.

            internals.put(self.variable, self.matrix(values))

    def vector(self, matrix: Any) -> Array:
        """The values in ``matrix``."""
        values = np.zeros(self.size + 1)
        values[self.places] = np.real(matrix)
        if self.imaginary is not None:
            values[self.imaginary.places] = self.imaginary.signs * np.imag(matrix)
        return values[:-1]


class Leaf(NamedTuple):
    """An Ωyy or an Ωyx in CVXPY: ``matrix`` is ``variable`` over ``unit``."""

    matrix: Any
    variable: Any
    unit: Any
    unknown: Unknown


class Part(NamedTuple):
    """A term or a constraint at a point. ``slack`` has the room in each entry of an inequality.

    Rounding may have changed the ``log_det`` atoms so far by ``noise``.
    """

    name: str
    node: Any
    cost: float
    conditions: list["Condition"]
    slack: Array
    noise: float

    @property
    def is_constraint(self) -> bool:
        """Whether it is one. The conditions of a term are its domain."""
        return hasattr(self.node, "violation")


@dataclass(frozen=True, eq=False)
class Source:
    """What a piece was written as: ``factor`` times its CVXPY ``parts``, which have names.

    They hold these ``leaves``, the user's own ``variables``, and ``parameters`` with their values
    of the time. ``entries`` gives each nonnegative row of the piece its place among the entries of
    the parts that are inequalities, or −1.
    """

    name: str
    parts: Sequence[tuple[str, Any]] = ()
    leaves: Sequence[Leaf] = ()
    variables: Sequence[Any] = ()
    parameters: dict[Any, Array] = field(default_factory=dict)
    entries: Indices = field(default_factory=lambda: np.arange(0))
    factor: float = 1.0

    @property
    def text(self) -> str:
        """The printed form, with the parameters' values."""
        texts = [self.printed(part, MAX_TEXT) for _, part in self.parts[:MAX_PRINTED]]
        if len(self.parts) > MAX_PRINTED:
            texts.append("…")
        numbers = [f"{p.name()} = {value:g}" for p, value in self.parameters.items() if not p.ndim]
        return ", ".join(["; ".join(texts), *numbers])

    def printed(self, part: Any, most: int) -> str:
        """``part`` on one line, without the entries of its arrays."""
        text = str(part)
        for leaf in self.leaves:
            kind, group = leaf.unknown.key
            name = "precision" if kind == "A" else "direct_links"
            text = text.replace(str(leaf.matrix), f"{name}[{group}]" if self.is_joint else name)
        text = re.sub(
            r"\[\[[-+\d\s.e\[\]inf]*\]\]|\[[-+\d\s.einf]{30,}\]", "[…]", " ".join(text.split())
        )
        return text if len(text) <= most else text[: most - 1] + "…"

    @property
    def is_joint(self) -> bool:
        """Whether the leaves are those of several groups."""
        return any(leaf.unknown.key[1] for leaf in self.leaves)

    def evaluated(self, values: dict[Any, Array]) -> list[Part]:
        """Each part as it was written, where the unknowns have these ``values`` by their keys."""
        if not self.parts:
            return []
        from gengm.expressions.evaluation import Evaluation  # It loads CVXPY.

        given = {id(leaf): value for leaf, value in self.parameters.items()}
        given |= {id(own): values[own] for own in self.variables if own in values}
        for leaf in self.leaves:
            if (matrix := values.get(leaf.unknown.key)) is not None:
                given |= {id(leaf.variable): matrix * leaf.unit, id(leaf.matrix): matrix}
        evaluation = Evaluation(given)
        return [
            Part(name, node, *evaluation.part(node), evaluation.noise) for name, node in self.parts
        ]


@dataclass(frozen=True, eq=False)
class LogDet:
    """The cost ``weight·(−logdet A + tr(Xᵀ A⁻¹ X))``, where ``X = [A T] @ factor``.

    If it ``is_laplacian``, the rows of A sum to zero, and its determinant is read as that of
    ``A + vvᵀ``. That is the same for every v whose entries sum to 1.
    """

    weight: float
    A: Unknown
    T: Unknown
    factor: Array
    is_laplacian: bool = False


@dataclass(frozen=True, eq=False)
class Piece:
    """The first columns of ``form`` are those of ``unknowns``, in turn. The rest are its own.

    Its cost is that of the form and that of the ``likelihoods``.
    """

    form: Form
    unknowns: tuple[Unknown, ...]
    source: Source
    likelihoods: tuple[LogDet, ...] = ()

    def times(self, factor: float) -> "Piece":
        """The costs multiplied by ``factor``, under the same constraints."""
        source = replace(self.source, factor=factor * self.source.factor)
        likelihoods = tuple(replace(f, weight=factor * f.weight) for f in self.likelihoods)
        return Piece(self.form.times(factor), self.unknowns, source, likelihoods if factor else ())

    def in_group(self, group: int, weight: float) -> "Piece":
        """A piece of one problem, as part of a model in which that is a group of this weight."""

        def moved(unknown: Unknown) -> Unknown:
            if unknown.variable is not None:
                return unknown
            kind, owner = unknown.key
            return replace(unknown, key=(kind, group if owner == 0 else (owner, group)))

        leaves = [leaf._replace(unknown=moved(leaf.unknown)) for leaf in self.source.leaves]
        source = replace(self.source, name=f"{self.source.name} of group {group}", leaves=leaves)
        likelihoods = tuple(replace(f, A=moved(f.A), T=moved(f.T)) for f in self.likelihoods)
        piece = Piece(self.form, tuple(map(moved, self.unknowns)), source, likelihoods)
        return piece.times(weight)
