"""A proof to hand over: the problem, the point and the witness, in one file of plain arrays."""

import io
import os
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from gengm._support.errors import Refusal
from gengm.certificate.witness import Dual
from gengm.data.moments import dense
from gengm.problem import Point

if TYPE_CHECKING:
    from gengm.certificate.checker import Interval

FORMAT = 1
# The checker holds each entry of X as a ball, which takes about 150 bytes on the way in.
MAX_ENTRIES = 2 * 10**7


@dataclass(frozen=True, eq=False)
class Proof:
    """The named arrays of a proof. The manual's page on proofs describes them."""

    arrays: dict[str, Any]

    @classmethod
    def of(cls, point: Point, dual: Dual) -> "Proof":
        """Gather ``point``, its problem and the witness ``dual``."""
        problem, residual = point.problem, dual.residual
        parts = dual.parts or [0 * residual.slope] * len(problem.links.terms)
        records = (
            [term.record(part) for term, part in zip(problem.links.terms, parts, strict=True)]
            if problem.has_dual
            else [None]
        )
        if not all(records):
            raise Refusal(
                "This model has terms of your own, or a mixture that only the conic route can "
                "bound. A saved proof holds built-in penalties only, since the checker runs no "
                "code from it. Hand over the model and the two matrices, for verify to judge."
            )
        if (size := np.prod(problem.rows.X.shape)) > MAX_ENTRIES:
            raise Refusal(
                f"A proof holds at most {MAX_ENTRIES:,} entries of X, which has {size:,}."
            )
        L, of_A = problem.structure.tocoo(), problem.precision.penalty.only
        arrays: dict[str, Any] = {"format": FORMAT, "eta": problem.eta, "beta": problem.beta}
        if problem.rows.moments is not None:
            arrays |= dict(zip(("Syy", "Syx", "Sxx"), problem.rows.moments, strict=True))
        else:
            arrays |= {"X": dense(problem.X), "Y": problem.Y}
        arrays |= {"L.row": L.row, "L.column": L.col, "L.value": L.data}
        arrays |= {
            "lam.weights": of_A.weights,
            "lam.lower": of_A.limits[0],
            "lam.upper": of_A.limits[1],
        }
        if problem.precision.is_fixed:
            arrays["known_precision"] = problem.known_precision
        for number, record in enumerate(records):
            assert record is not None, "checked above"
            for name, value in record.items():
                if number or name != "slope":  # The first term takes what the others leave.
                    owner = "witness" if name in ("slope", "flows") else "mu"
                    arrays[f"{owner}.{number}.{name}"] = value
        arrays |= {"precision": point.A, "direct_links": point.full_links()}
        arrays |= {"witness.B": residual.block.widen(residual.Bt), "witness.w": residual.w}
        arrays |= {
            "witness.s": dual.s,
            "witness.U": dual.U,
            "witness.free": dual.free is not None and dual.free >= 0,
        }
        return cls({name: np.array(value) for name, value in arrays.items()})

    def to_bytes(self) -> bytes:
        """The content of the file: NumPy's ``.npz``, with no pickle in it."""
        content = io.BytesIO()
        np.savez_compressed(content, **self.arrays)
        return content.getvalue()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the proof to ``path``."""
        Path(path).write_bytes(self.to_bytes())


def check(proof: Proof | str | os.PathLike[str]) -> "Interval":
    """Prove both ends of a saved proof again, in ball arithmetic.

    Returns
    -------
    Interval
        The optimum lies between ``lower`` and ``upper``, and the point's objective is at most
        ``upper``.
    """
    from gengm.certificate import checker

    try:
        return checker.check(proof.arrays if isinstance(proof, Proof) else checker.load(proof))
    except (checker.Refused, zipfile.BadZipFile) as reason:
        raise Refusal(f"The proof is refused: {reason}") from None
