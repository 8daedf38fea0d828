"""How a candidate's entries differ from those of every minimiser."""

from typing import Any, NamedTuple

import numpy as np

from gengm._support.types import Array, Mask
from gengm.certificate.duality import NEGLIGIBLE
from gengm.certificate.enclosure import Limits
from gengm.compiled.compilation import Joint, problems_of
from gengm.compiled.model import Matrices
from gengm.data.labels import Names, labels
from gengm.verification.support import support_at

Entry = tuple[Any, ...]


class Differences(NamedTuple):
    """The entries that are proved to differ from those of every minimiser, and those that may."""

    missing: tuple[Entry, ...] = ()
    spurious: tuple[Entry, ...] = ()
    wrong_sign: tuple[Entry, ...] = ()
    undecided: tuple[Entry, ...] = ()


class Distance(NamedTuple):
    """The largest error of a matrix's entries is from ``low`` to ``high``, in the data's units.

    ``low`` is reached at ``entry``.
    """

    low: float
    high: float
    entry: Entry


def compared(solution: Any, matrices: list[Matrices]) -> dict[str, Any]:
    """The fields of a verdict that speak of single entries."""
    target, distance = solution.problem, dict[str, Distance]()
    found = {"precision": Differences(), "direct_links": Differences()}
    ours = solution.matrices
    for k, (problem, limits) in enumerate(zip(problems_of(target), solution.limits(), strict=True)):
        masks = list(map(_differing, matrices[k], ours[k], problem.units))
        masks[0] = tuple(np.triu(mask, 1) for mask in masks[0])
        links = support_at(solution, limits, np.any(masks[1], axis=0))
        names = problem.response_names, problem.predictor_names
        for m, (name, support) in enumerate(zip(found, (links.edges, links), strict=True)):
            theirs, unit, (lacks, adds, flips) = matrices[k][m], problem.units[m], masks[m]
            if not theirs.size or support is None:
                continue
            zero = support.zero | (np.abs(limits[m]).max(axis=0) * unit <= NEGLIGIBLE)
            open_ = (lacks | adds | flips) & ~zero & ~support.nonzero
            where = lacks & support.nonzero, adds & zero, flips & support.nonzero, open_
            group = (k,) * isinstance(target, Joint)
            size = np.abs(theirs - ours[k][m]) * unit
            new = (_named(mask, size, group, names[0], names[m]) for mask in where)
            found[name] = Differences(*map(tuple.__add__, found[name], new))
            far, old = _distance(theirs, limits[m], group, names[0], names[m]), distance.get(name)
            distance[name] = (
                far if old is None else max(far, old)._replace(high=max(far.high, old.high))
            )
    main = found["direct_links" if "direct_links" in distance else "precision"]
    return main._asdict() | {"edges": found["precision"], "distance": distance}


def _differing(theirs: Array, ours: Array, unit: Array) -> tuple[Mask, ...]:
    has, needs = np.abs(theirs * unit) > NEGLIGIBLE, np.abs(ours * unit) > NEGLIGIBLE
    return needs & (theirs == 0), has & (ours == 0), has & needs & (theirs * ours < 0)


def _named(
    where: Mask, size: Array, group: Entry, rows: Names, columns: Names
) -> tuple[Entry, ...]:
    pairs = np.argwhere(where)[np.argsort(-size[where], kind="stable")]
    down, across = labels(rows, len(size)), labels(columns, size.shape[1])
    return tuple((*group, down[i], across[j]) for i, j in pairs)


def _distance(theirs: Array, limits: Limits, *naming: Any) -> Distance:
    least = np.maximum(np.maximum(limits.lower - theirs, theirs - limits.upper), 0.0)
    most = np.maximum(theirs - limits.lower, limits.upper - theirs)
    worst = np.arange(least.size).reshape(least.shape) == least.argmax()
    return Distance(float(least.max()), float(most.max()), _named(worst, least, *naming)[0])
