"""The unknowns of a likelihood that was found: a user's variables, or columns tied to them."""

from dataclasses import dataclass, field
from uuid import uuid4

import cvxpy as cp
import numpy as np

from gengm.compiled.finding import Found
from gengm.compiled.piece import LogDet, Unknown
from gengm.compiled.rewriting import Rewriter, with_sign_of
from gengm.compiled.unknowns import at_random, filled, unknown_of
from gengm.expressions import internals
from gengm.expressions.internals import Node
from gengm.numerics.cones import triangle


@dataclass
class Ties:
    """Gives each likelihood in ``cost`` its two unknowns, and adds any new ones to ``columns``.

    In a plain program, a matrix that is one whole variable is that variable. Any other matrix gets
    new columns, which an equality ties to it.
    """

    cost: Node
    rewriter: Rewriter
    columns: dict[Unknown, cp.Variable]
    is_program: bool  # In a formulation, a variable may be in the likelihood of another source.
    _taken: set[int] = field(default_factory=set)

    def placed(self, found: Found) -> LogDet:
        """``found`` in its unknowns."""
        q, token = found.A.shape[0], uuid4()
        A = Unknown.precision(q, token)
        T = Unknown.links(q, 0 if found.T is None else found.T.shape[1], token)
        A = self._shared(found.A, A) or self._tied_precision(found, A)
        if found.T is not None:
            T = self._shared(found.T, T) or self._tied(cp.vec(self.rewriter(found.T), "C"), T)
        return LogDet(found.weight, A, T, found.factor, found.is_laplacian)

    def _shared(self, matrix: Node, wanted: Unknown) -> Unknown | None:
        """The variable that ``matrix`` is or transposes, in the ``wanted`` order."""
        is_transposed = internals.operator(matrix) == "T"
        variable = internals.arguments(matrix)[0] if is_transposed else matrix
        if not self.is_program or not isinstance(variable, cp.Variable) or variable.is_complex():
            return None
        places = unknown_of(variable).places
        if id(variable) in self._taken or places.min() < 0 or places.max() + 1 != wanted.size:
            return None
        self._taken.add(id(variable))
        return Unknown(variable, wanted.places.T if is_transposed else wanted.places, variable)

    def _tied(self, entries: Node, unknown: Unknown) -> Unknown:
        self.columns[unknown] = cp.Variable(unknown.size)
        self.rewriter.constraints.append(cp.Zero(entries - self.columns[unknown]))
        return unknown

    def _tied_precision(self, found: Found, A: Unknown) -> Unknown:
        """A is the symmetric part of the V that was found, which is what CVXPY's ``log_det`` reads.

        If V is symmetric, A stands for it in the rest of the cost. Where several values of the
        variables give one V, a linear cost on V then stays exactly the same at all of them.
        """
        V, (i, j, _, _) = found.A, triangle(len(A.places))
        rewritten = self.rewriter(V)
        self._tied(((rewritten + rewritten.T) / 2)[i, j], A)
        sample = at_random(V) if self.is_program and not found.is_laplacian else None
        if sample is not None and np.array_equal(sample, sample.T):
            matrix = filled(self.columns[A], A.places, np.ones(V.shape))
            stand_in = with_sign_of(V, internals.with_attributes(matrix, ["symmetric"]))
            for node in internals.nodes([self.cost]):
                if isinstance(node, cp.Expression) and internals.are_alike(node, V):
                    self.rewriter.stand_ins[id(node)] = stand_in
        return A
