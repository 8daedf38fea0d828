"""A proof to hand over: the problem, the point and the witness, in one file of plain arrays."""

import io
import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from gengm._support.errors import Refusal
from gengm._support.types import Array
from gengm.certificate.feasible import Feasible
from gengm.certificate.minorant import Minorant
from gengm.certificate.of_model import OfModel, under
from gengm.certificate.result import Certificate
from gengm.certificate.witness import Witness
from gengm.compiled.model import Model
from gengm.data.moments import dense
from gengm.numerics.equations import Equations
from gengm.numerics.projections import ZERO
from gengm.posed import Point, Posed

if TYPE_CHECKING:
    from gengm.certificate.checker import Interval

FORMAT = 3
# The multiples of the likely rounding error for which a saved y gets room, in turn.
ROOMS = (400.0, 4e4), (20.0,), (4.0, 1.3)
# The checker holds each entry of X as a ball, which takes about 150 bytes on the way in.
MAX_ENTRIES = 2 * 10**7


@dataclass(frozen=True, eq=False)
class Proof:
    """The named arrays of a proof. The manual's page on proofs describes them."""

    arrays: dict[str, Any]

    def to_bytes(self) -> bytes:
        """The content of the file: NumPy's ``.npz``, with no pickle in it."""
        content = io.BytesIO()
        np.savez_compressed(content, **self.arrays)
        return content.getvalue()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the proof to ``path``."""
        Path(path).write_bytes(self.to_bytes())


def is_built_in(problem: Any) -> bool:
    """Whether the checker knows every penalty of ``problem`` by its kind."""
    if not isinstance(problem, Posed) or not problem.has_dual:
        return False
    return len(problem.links.saved_terms) == len(problem.links.terms)


def of_built_in(point: Point, certificate: Certificate[Point]) -> Proof:
    """The proof of ``point`` by the dual point of a ``certificate`` in closed form."""
    dual = certificate.dual
    assert dual is not None, "a closed form has a dual point"
    problem, of_A = point.problem, point.problem.precision.penalty.as_entrywise
    parts = dual.parts or [0 * dual.residual.slope] * len(problem.links.terms)
    arrays = _likelihood(problem, Witness.of(dual))
    arrays |= {
        "lam.weights": of_A.weights,
        "lam.lower": of_A.limits[0],
        "lam.upper": of_A.limits[1],
    }
    for number, (term, part) in enumerate(zip(problem.links.saved_terms, parts, strict=True)):
        for name, value in ({"kind": term.kind} | term.record(part)).items():
            if number or name != "slope":  # The first term takes what the others leave.
                owner = "witness" if name in ("slope", "flows") else "mu"
                arrays[f"{owner}.{number}.{name}"] = value
    arrays |= {"precision": point.A, "direct_links": point.full_links(), "witness.U": dual.U}
    return _proof(arrays | {"witness.free": dual.free is not None and dual.free >= 0})


def with_room(answer: OfModel, tolerance: float) -> OfModel:
    """``answer`` with the bound that has the most room about its y, and a gap within ``tolerance``.

    The checker allows for L and for given moments more coarsely than we do, and needs that room.
    """
    model, hint, found = answer.point.model, answer.hint, [answer]
    if hint.bound is None or hint.prices is None:
        return answer
    if answer.gap > tolerance:  # Room may then cost what would not be noticed.
        tolerance = 1.01 * answer.gap
    for spares in ROOMS:
        goal = min(tolerance, 1e-6 * model.objective_unit)
        if (bound := Minorant(model, spares).bound(answer.point, hint.prices, goal)) is not None:
            found.append(under(replace(hint, bound=bound), answer))
            if found[-1].gap <= tolerance:
                return found[-1]
    return min(found, key=lambda option: option.gap)


def of_compiled(answer: OfModel, sign: float = 1.0) -> Proof:
    """The proof of a compiled model, at the exactly feasible point of ``answer`` if it has one.

    Its bound should come from `with_room`. The model minimises ``sign`` times the user's objective.
    """
    model, bound = answer.point.model, answer.hint.bound
    if bound is None or (exact := bound.exact) is None:
        raise Refusal("No lower bound is proved for this model, so there is no proof to save.")
    arrays, scales = _form(model) | {"witness.y": exact.y}, [exact.size]
    each = zip(model.likelihoods, bound.witnesses, exact.moves, strict=True)
    for k, (group, witness, move) in enumerate(each):
        moves = np.zeros((0 if move is None else len(move.slope), group.problem.p))
        if move is not None:
            moves[:, move.columns] = move.C.T
            scales.append(move.step.repeat(len(move.slope)))
        own = _likelihood(group.problem, witness) | {"witness.moves": moves}
        arrays |= _prefixed(f"group.{k}.", own)
    arrays |= _prefixed("lower.", _plan(exact.equations, np.concatenate(scales)))
    arrays |= _prefixed("upper.", _plan_of_point(model, answer.feasible))
    point = answer.point if answer.feasible is None else answer.feasible.point
    return _proof(arrays | {"point": point.x, "maximize": sign < 0})


def _form(model: Model) -> dict[str, Any]:
    form, cones = model.form, model.form.cones
    return _sparse("form.M", form.M) | {
        "form.c": form.c,
        "form.d": float(form.d),
        "form.b": form.b,
        "form.unit": model.columns,
        "cones.kind": cones.kind,
        "cones.size": cones.size,
        "cones.weight": cones.weight,
        "cones.height": cones.height,
        **{f"cones.profile.{k}": profile for k, _, profile in cones.sorted_norms()},
        "cones.source": form.source,
        "terms.name": np.array([source.name for source in model.sources], str),
        "terms.text": np.array([source.text for source in model.sources], str),
        "groups.weight": np.array([group.weight for group in model.likelihoods], float),
    }


def _prefixed(prefix: str, arrays: dict[str, Any]) -> dict[str, Any]:
    return {prefix + name: value for name, value in arrays.items()}


def _plan(equations: Equations, scale: Array) -> dict[str, Any]:
    """How the checker is to settle the ``equations`` in the unknowns of nonzero ``scale``."""
    at, move = np.flatnonzero(scale), np.zeros(len(scale), bool)
    move[at] = equations.moves[: len(at)]
    # The checker's equations have no slacks, which come after ours, so none may be an owner there.
    owner = np.append(at, -1)[np.where(equations.owner < len(at), equations.owner, -1)]
    return {
        "scale": scale,
        "move": move,
        "owner": owner,
        "weight": equations.weight,
        "floor": equations.floor,
    }


def _plan_of_point(model: Model, feasible: Feasible | None) -> dict[str, Any]:
    """The same for the model's own equalities. One that we did not settle holds as it stands."""
    cones, columns = model.form.cones, len(model.columns)
    equalities = cones.starts[cones.kind == ZERO]
    owner, weight = np.full(len(model.form.b), -1), np.zeros(len(model.form.b))
    plan: dict[str, Any] = {
        "scale": np.zeros(columns),
        "move": np.zeros(columns, bool),
        "floor": 0.0,
    }
    if feasible is not None and feasible.equations is not None:
        plan = _plan(feasible.equations, feasible.moved.astype(float))
        owner[feasible.rows], weight[feasible.rows] = plan["owner"], plan["weight"]
    return plan | {"owner": owner[equalities], "weight": weight[equalities]}


def _likelihood(problem: Posed, witness: Witness) -> dict[str, Any]:
    if (size := np.prod(problem.rows.X.shape)) > MAX_ENTRIES:
        raise Refusal(f"A proof holds at most {MAX_ENTRIES:,} entries of X, which has {size:,}.")
    arrays: dict[str, Any] = {"eta": problem.eta, "beta": problem.beta} | _sparse(
        "L", problem.structure
    )
    if problem.rows.moments is not None:
        arrays |= dict(zip(("Syy", "Syx", "Sxx"), problem.rows.moments, strict=True))
    else:
        arrays |= {"X": dense(problem.X), "Y": problem.Y}
    if problem.precision.is_fixed:
        arrays["known_precision"] = problem.known_precision
    B = np.zeros((problem.q, problem.p))
    B[:, witness.columns] = witness.Bt
    return arrays | {"witness.B": B, "witness.w": float(witness.w), "witness.s": witness.s}


def _sparse(name: str, matrix: Any) -> dict[str, Any]:
    entries = matrix.tocoo(copy=True)
    entries.sum_duplicates()
    return {
        f"{name}.row": entries.row,
        f"{name}.column": entries.col,
        f"{name}.value": entries.data,
    }


def _proof(arrays: dict[str, Any]) -> Proof:
    return Proof({name: np.array(value) for name, value in ({"format": FORMAT} | arrays).items()})


def check(proof: Proof | str | os.PathLike[str]) -> "Interval":
    """Prove both ends of a saved proof again, in ball arithmetic.

    Returns
    -------
    Interval
        The optimum lies between ``lower`` and ``upper``, and the point's objective is at most
        ``upper``. Print it to see the problem that was checked.
    """
    from gengm.certificate import checker

    try:
        return checker.check(proof.arrays if isinstance(proof, Proof) else checker.load(proof))
    except checker.Refused as reason:
        raise Refusal(f"The proof is refused: {reason}") from None
