"""`audit`: run a solver on the hard cases, and judge each of its answers."""

from collections import Counter
from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import dataclass
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gengm._support.checks import check_between
from gengm._support.errors import Refusal
from gengm._support.filters import filtered
from gengm._support.markup import facts_in_html
from gengm._support.parallel import progress
from gengm.data.labels import listed
from gengm.data.moments import dense
from gengm.data.table import Table
from gengm.solvers.entry import as_target
from gengm.verification.cases import Build, Case, cases
from gengm.verification.judge import verify
from gengm.verification.support import sharp_enough
from gengm.verification.verdict import Verdict

OPTIMAL, NO_OPTIMUM = "optimal", "no optimum"
# What each other verdict says of the solver.
FAILURES = {
    "not optimal": "its answer is proved not to be optimal",
    "invalid": "its answer is not a valid estimate",
    "undecided": "its answer could be neither proved nor refuted",
    "not finite": "its answer holds NaN or an infinite number",
    "wrong shape": "its answer does not have the form of an estimate",
    "changed input": "it changed the covariance that it was given",
    "error": "it failed",
    "timed out": "it ran out of time",
}


class Unreadable(Exception):
    """A program has written something that is no estimate."""


class _Finding(NamedTuple):
    verdict: str
    note: str = ""
    excess: float = np.nan


@dataclass(frozen=True, eq=False, repr=False)
class Report:
    """What `audit` found. Print it for the table, and a sentence on each kind of failure.

    Attributes
    ----------
    table : data frame
        One row for each ``case``, with its ``verdict``, the ``excess`` over the optimum, the
        solver's ``seconds``, whether it ``warned``, and a ``note`` with the diagnosis or the error.
    """

    table: pd.DataFrame

    @property
    def passed(self) -> bool:
        """Whether each answer is proved optimal. A model with no optimum counts for nothing."""
        return {*self.table.verdict} - {NO_OPTIMUM} == {OPTIMAL}

    def __bool__(self) -> bool:
        return self.passed

    def sentences(self) -> list[str]:
        """The count of optimal answers, and then one sentence for each kind of failure."""
        judged = self.table[self.table.verdict != NO_OPTIMUM]
        said = [f"{(judged.verdict == OPTIMAL).sum()} of {len(judged)} answers are proved optimal."]
        for verdict, words in FAILURES.items():
            if len(rows := judged[judged.verdict == verdict]):
                said.append(f"In {_cases(rows)}, {words}{_details(rows)}.")
        if len(rows := self.table[self.table.verdict == NO_OPTIMUM]):
            said.append(f"In {_cases(rows)}, the model has no optimum, so nothing was judged.")
        return said

    def __repr__(self) -> str:
        shown = self.table.drop(columns="note")
        formats = {"excess": "{:.1e}".format, "seconds": "{:.3f}".format}
        table = shown.to_string(index=False, formatters=formats, na_rep="")
        return "\n".join([table, "", *self.sentences()])

    def _repr_html_(self) -> str:
        title = f"Audit: {'passed' if self.passed else 'not passed'}"
        return facts_in_html(title, {"Findings": " ".join(self.sentences())}, "", self.table)


def _cases(rows: pd.DataFrame) -> str:
    return f"{len(rows)} case{'s' if len(rows) > 1 else ''} ({listed(rows.case)})"


def _details(rows: pd.DataFrame) -> str:
    """The worst excess, how often the solver said nothing, and the commonest note."""
    said = f", by up to {rows.excess.max():.2g}" if rows.verdict.iloc[0] == "not optimal" else ""
    if rows.verdict.iloc[0] not in ("error", "timed out"):
        said += f", and it warned in {rows.warned.sum() or 'none'} of them"
    for note, count in Counter(filter(None, rows.note)).most_common(1):
        said += f". In {count}: {note.rstrip('.')}"
    return said


def audit(
    fit: Callable[[Any, float], Any], build: Build | None = None, groups: int = 1, tol: float = 1e-6
) -> Report:
    """Run a solver on hard cases whose optimum is proved, and judge each of its answers.

    Whatever goes wrong in ``fit`` is a row of the table, and the audit goes on.

    Parameters
    ----------
    fit : callable
        ``fit(S, alpha)`` returns a precision, or a dict with the model's own variables by name and
        perhaps the "precision". With ``groups``, ``S`` and the precision are lists.
    build : callable, optional
        ``build(problem, alpha)`` returns the model that ``fit`` claims to solve. ``problem`` has no
        penalty, and with ``groups`` it is a list. By default the model is the graphical lasso, with
        no penalty on the diagonal.
    groups : int
        The number of covariances in each case.
    tol : float
        The largest excess that counts as optimal.
    """
    if not callable(fit) or not (build is None or callable(build)):
        raise Refusal("audit takes functions: fit(S, alpha), and perhaps build(problem, alpha).")
    check_between(tol, "tol", 0)
    return Report(
        Table([_row(fit, case, tol) for case in progress(cases(build, groups), "Auditing")])
    )


def _row(fit: Callable[[Any, float], Any], case: Case, tol: float) -> dict[str, Any]:
    S, answer, failure = deepcopy(case.S), None, None
    started = perf_counter()
    with filtered() as heard:
        try:
            answer = fit(S, case.alpha)
        except TimeoutError as error:
            failure = _Finding("timed out", str(error))
        except Unreadable as error:
            failure = _Finding("wrong shape", str(error))
        except (Exception, SystemExit) as error:
            failure = _Finding("error", f"{type(error).__name__}: {' '.join(str(error).split())}")
    seconds = perf_counter() - started
    found = failure or _judged(case, answer, tol)
    if failure is None and not _is_same(S, case.S):
        found = found._replace(verdict="changed input", note=f"its answer is {found.verdict}")
    if found.verdict != OPTIMAL and (reason := _why_no_optimum(case)):
        found = _Finding(NO_OPTIMUM, reason)
    row = {"case": case.name, "verdict": found.verdict, "excess": found.excess}
    return row | {"seconds": seconds, "warned": bool(heard), "note": found.note}


def _is_same(S: Any, before: Any) -> bool:
    if isinstance(before, list):
        return len(S) == len(before) and all(map(np.array_equal, S, before))
    return np.array_equal(S, before)


def _why_no_optimum(case: Case) -> str | None:
    try:
        sharp_enough(as_target(case.problem), 1e-2)
    except Refusal as reason:
        return str(reason)
    return None


def verdict_on(model: Any, answer: Any, tol: float) -> Verdict:
    """`verify`, for an ``answer`` that is a precision or a dict of parts."""
    if not isinstance(answer, Mapping):
        return verify(model, answer, tol=tol)
    parts = dict(answer)
    return verify(model, parts.pop("precision", None), tol=tol, parts=parts)


def _judged(case: Case, answer: Any, tol: float) -> _Finding:
    try:
        arrays = answer.values() if isinstance(answer, Mapping) else [answer]
        if answer is not None and not all(np.isfinite(dense(array)).all() for array in arrays):
            return _Finding("not finite")
    except (TypeError, ValueError):
        return _Finding("wrong shape", f"it returned a {type(answer).__name__} that is no array")
    try:
        verdict = verdict_on(case.problem, answer, tol)
    except (Refusal, TypeError) as reason:
        return _Finding("wrong shape", str(reason))
    slips = "".join(f"it would be the optimum if {slip}" for slip in verdict.slips)
    if verdict.optimal:
        return _Finding(OPTIMAL, excess=verdict.excess)
    if verdict.faults:
        return _Finding("invalid", slips or "; ".join(verdict.faults), verdict.excess)
    if verdict.excess_interval[0] > verdict.tol:
        return _Finding("not optimal", slips, verdict.excess)
    return _Finding("undecided", verdict.doubt or "", verdict.excess)
