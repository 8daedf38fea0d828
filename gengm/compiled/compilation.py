"""From a problem's penalties and own terms to its `Model`. CVXPY loads only where it is needed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from gengm._support.errors import Refusal
from gengm._support.types import Array
from gengm.compiled.assembly import Shown, assemble
from gengm.compiled.model import Cache, Matrices, Model
from gengm.compiled.piece import Piece, Source, Unknown
from gengm.numerics.form import Form
from gengm.penalties.entrywise import Entrywise
from gengm.penalties.total import Total
from gengm.posed import Posed
from gengm.posed.candidates import as_candidate
from gengm.posed.settings import Added


@dataclass(frozen=True, eq=False)
class Frozen:
    """A formulation's own terms and constraints, compiled at the parameters' values of the time."""

    pieces: tuple[Piece, ...] = ()

    def __call__(self, precision: Any, direct_links: Any) -> list[Any]:
        """The same in CVXPY again, with new variables in the place of the user's."""
        from gengm.compiled.in_cvxpy import pieces_in_cvxpy

        return pieces_in_cvxpy(self.pieces, {("A", 0): precision, ("T", 0): direct_links})


@dataclass(frozen=True, eq=False, repr=False)
class Joint:
    """Several ``problems`` with ``weights``, and the terms and constraints that tie them."""

    problems: tuple[Posed, ...]
    weights: tuple[float, ...]
    added: Added

    def __repr__(self) -> str:
        return f"a model of {len(self.problems)} groups"

    @property
    def objective_unit(self) -> float:
        """The size in which tolerances are measured."""
        units = [problem.objective_unit for problem in self.problems]
        return self.objective_factor * max(units, default=1.0)

    @property
    def objective_factor(self) -> float:
        """The factor that the user has put on the likelihoods, and so on the tolerance."""
        return self.added.objective_factor

    @property
    def pieces(self) -> tuple[Piece, ...]:
        """Its terms and constraints."""
        assert isinstance(self.added.function, Frozen), "only what is compiled ties groups"
        return self.added.function.pieces

    def current(self) -> "Joint":
        """The same, on the data as they are now."""
        return replace(self, problems=tuple(p.current() for p in self.problems))


@dataclass(frozen=True, eq=False, repr=False)
class Program(Joint):
    """A plain CVXPY program: no groups, and pieces that minimise ``sign`` times its objective."""

    sign: float

    def __repr__(self) -> str:
        return "the program"


def is_relative(target: Posed | Joint) -> bool:
    """Whether tolerances are shares of the objective's own size, for lack of a likelihood."""
    return isinstance(target, Program) and not any(piece.likelihoods for piece in target.pieces)


def frozen(pieces: Sequence[Piece], weight: float) -> Added:
    """A user's own ``pieces``, beside the smooth part at this ``weight``."""
    weights = [weight, *(block.weight for piece in pieces for block in piece.likelihoods)]
    return Added(Frozen(tuple(pieces)), weight, max(weights) or 1.0)


def problems_of(target: Posed | Joint) -> tuple[Posed, ...]:
    """The one problem, or that of each group."""
    return target.problems if isinstance(target, Joint) else (target,)


def sign_of(target: Posed | Joint) -> float:
    """The factor that makes the user's objective one to minimise."""
    return target.sign if isinstance(target, Program) else 1.0


def by_group(target: Posed | Joint, *arguments: Any) -> list[tuple[Any, ...]]:
    """Each problem with its own of the ``arguments``, which for several groups are lists."""
    if not isinstance(target, Joint):
        return [(target, *arguments)]
    if not (count := len(target.problems)):
        return []
    lists = [[None] * count if given is None else given for given in arguments]
    if not all(
        len(given) == count and (given[0] is None or np.ndim(given[0]) == 2) for given in lists
    ):
        raise Refusal(f"This model has {count} groups, so give each matrix as a list of {count}.")
    return list(zip(target.problems, *lists, strict=True))


def as_matrices(target: Posed | Joint, precision: Any, direct_links: Any = None) -> list[Matrices]:
    """Each group's estimate, checked."""
    return [as_candidate(one, A, T) for one, A, T in by_group(target, precision, direct_links)]


def compile_model(
    target: Posed | Joint, cache: Cache, response_scales: Sequence[Array] | None = None
) -> Model:
    """The model of ``target``. ``cache`` keeps what a later call can use again."""
    if isinstance(target, Posed):
        if target.compiled is not None and response_scales is None:
            return target.compiled
        weights, pieces = [target.settings.smooth_weight], pieces_of(target, cache)
    else:
        groups = enumerate(zip(target.problems, target.weights, strict=True))
        pieces = [p.in_group(k, w) for k, (group, w) in groups for p in pieces_of(group, cache)]
        pieces += target.pieces
        weights = [target.added.weight * weight for weight in target.weights]
    variables = dict.fromkeys(variable for piece in pieces for variable in piece.source.variables)
    pieces += [piece for variable in variables for piece in _of_domain(variable, cache)]
    unit = None if is_relative(target) else target.objective_unit
    shown = Shown(list(map(_smooth, problems_of(target))), weights, unit, target.objective_factor)
    return assemble(shown, pieces, cache, response_scales)


def _smooth(problem: Posed) -> Posed:
    """``problem`` for its smooth part alone, so that no closed-form certificate takes it."""
    settings = problem.settings
    precision = replace(settings.precision, penalty=Total((Entrywise(np.zeros((problem.q,) * 2)),)))
    return problem.posed(settings=replace(settings, precision=precision, added=Added(Frozen())))


def pieces_of(problem: Posed, cache: Cache) -> list[Piece]:
    """One piece for each term of the two penalties, and those of the problem's own parts."""
    places = [("precision_penalty", problem.precision.penalty, Unknown.precision(problem.q))]
    if problem.p:
        places.append(("links_penalty", problem.links, Unknown.links(problem.q, problem.p)))
    pieces = []
    for at, (name, total, unknown) in enumerate(places):
        for term in total.terms:
            pieces += of_term(term, name, unknown) or _of_penalty(term, name, at, problem, cache)
    return pieces + own_pieces(problem, cache)


def own_pieces(problem: Posed, cache: Cache) -> list[Piece]:
    """The pieces of ``constraints``, or of a formulation's own parts."""
    if (added := problem.added) is None:
        return []
    if isinstance(added.function, Frozen):
        return list(added.function.pieces)
    return _compiled(added, "constraints", added, problem, cache)


def of_term(term: Any, name: str, unknown: Unknown) -> list[Piece]:
    """The piece of a built-in term, or none if it is not one."""
    if (form := term.form(unknown.places.shape)) is None:
        return []
    if unknown.key[0] == "A":  # Both triangles are the same unknowns.
        entries = form.M.data, unknown.places.ravel()[form.M.indices], form.M.indptr
        M = sparse.csr_array(entries, (len(form.b), unknown.size))
        form = Form.of(M, form.b, form.cones).tidied()
    elif not isinstance(term, Entrywise):
        form.M.eliminate_zeros()
        form = form.take(~form.cones.is_cost | (form.cones.weight > 0))
    return [Piece(form, (unknown,), Source(name))]


def _of_penalty(term: Any, name: str, at: int, problem: Posed, cache: Cache) -> list[Piece]:
    """A penalty in CVXPY is compiled at a level of 1, and so once for a whole path."""
    key = at, id(term.penalty), np.asarray(term.pattern).tobytes()
    pieces = _compiled(key, name, lambda *both: term.expression(both[at]), problem, cache)
    return [piece.times(term.level) for piece in pieces]


def _compiled(
    key: Any,
    name: str,
    function: Callable[..., Sequence[Any]],
    problem: Posed,
    cache: Cache,
) -> list[Piece]:
    from gengm.compiled.compiler import compilers_of_function

    known = problem.known_precision
    key = key, problem.q, problem.p, None if known is None else known.tobytes()
    if key not in cache.compilers:
        compilers = compilers_of_function(function, name, problem.q, problem.p, known)
        cache.compilers[key] = [compiler.piece for compiler in compilers]
    return [piece() for piece in cache.compilers[key]]


def _of_domain(variable: Any, cache: Cache) -> list[Piece]:
    """The constraints in the attributes of ``variable``, such as its sign."""
    from gengm.compiled.compiler import Compiler

    if variable not in cache.compilers:
        name = f"The domain of the variable {variable.name()}"
        rules = [(name, rule) for rule in variable.domain]
        cache.compilers[variable] = [Compiler(Source(name, rules), ()).piece] if rules else []
    return [piece() for piece in cache.compilers[variable]]
