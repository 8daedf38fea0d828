"""`Verdict`: what `verify` found, and its account in plain words."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from gengm._support.errors import Refusal
from gengm._support.markup import MOST_SHOWN, facts_in_html
from gengm.certificate.proof import Proof
from gengm.compiled.compilation import sign_of
from gengm.verification.entries import Differences, Distance, Entry


@dataclass(frozen=True, eq=False, repr=False)
class Verdict:
    """What `verify` found. Print it for the account in words.

    Attributes
    ----------
    optimal : bool
        Whether the candidate is valid and proved to be within ``tol`` of the optimum.
    objective : float
        The objective at the candidate; infinite outside the objective's domain. A constraint that
        it misses is left aside here, so its excess may then be negative.
    excess : float
        By how much ``objective`` is worse than that of ``solution``.
    excess_interval : (float, float)
        Proved limits on its excess over the true optimum.
    faults : tuple of str
        Why the candidate is not a valid point, such as an asymmetric precision.
    missing, spurious, wrong_sign : tuples of (response, predictor)
        The candidate's links that are proved to differ from those of every minimiser.
    undecided : tuple of (response, predictor)
        Those that differ from the links of ``solution`` with no such proof.
    edges : Differences
        The same four for the edges of Ωyy. With no predictors, the four above hold these too. For
        several groups, each entry begins with its group's position.
    parts : dict of Differences
        The same four for each of your own variables that the candidate has a value for.
    distance : dict
        For "precision", "direct_links" and each of those parts, proved limits ``low`` and ``high``
        on the largest error of an entry, and the ``entry`` that is furthest off. ``scaled`` is the
        upper limit on the columns' own scale.
    doubt : str or None
        Why the proof is not sharper, which matters if the verdict is undecided.
    slips : tuple of str
        What the program seems to solve: the change under which the candidate is proved optimal,
        or a thousand times nearer.
    factors : dict
        With such a slip, the factor on each setting, term and group, on the second moments
        ("fit"), and on the penalty of the "diagonal".
    solution : Solution
        Our own solution of the problem.
    tol : float
        The largest excess that counts as optimal, in the objective's units.
    """

    optimal: bool
    objective: float
    excess: float
    excess_interval: tuple[float, float]
    faults: tuple[str, ...]
    missing: tuple[Entry, ...]
    spurious: tuple[Entry, ...]
    wrong_sign: tuple[Entry, ...]
    undecided: tuple[Entry, ...]
    slips: tuple[str, ...]
    factors: dict[str, float]
    edges: Differences
    parts: dict[str, Differences]
    distance: dict[str, Distance]
    doubt: str | None
    solution: Any
    tol: float
    _conditions: Callable[[], pd.DataFrame] | None
    _prove: Callable[[], Proof] | None

    def __bool__(self) -> bool:
        return self.optimal

    @cached_property
    def violations(self) -> pd.DataFrame:
        """The optimality conditions that fail, worst first, in the columns of `Solution.kkt`."""
        return pd.DataFrame() if self._conditions is None else self._conditions()

    def proof(self) -> Proof:
        """The candidate with our witness, so that a checker can bound its excess."""
        if self._prove is None:
            raise Refusal(f"The candidate has no objective to prove: {'; '.join(self.faults)}.")
        return self._prove()

    def to_dict(self) -> dict[str, Any]:
        """The verdict in plain types, for JSON. An infinite figure becomes ``None``."""

        def plain(value: Any) -> Any:
            if hasattr(value, "_asdict"):
                return plain(value._asdict())
            if isinstance(value, tuple | list):
                return [plain(part) for part in value]
            if isinstance(value, dict):
                return {name: plain(part) for name, part in value.items()}
            return None if isinstance(value, float) and not np.isfinite(value) else value

        own = {field.name: getattr(self, field.name) for field in fields(self)}
        own["violations"] = self.violations.to_dict("records")
        own["optimum"] = self.solution.lower_bound, self.solution.upper_bound
        hidden = "solution", "_conditions", "_prove"
        return plain({name: value for name, value in own.items() if name not in hidden})

    def differences(self) -> dict[str, tuple[Entry, ...]]:
        """The links and the edges that differ, under a heading for each kind that has any."""
        links = Differences(self.missing, self.spurious, self.wrong_sign, self.undecided)
        found = {"links": links} if "direct_links" in self.distance else {}
        found["edges"] = self.edges
        found |= {f"entries of {name}": kinds for name, kinds in self.parts.items()}
        headings = (
            "Missing {}",
            "Spurious {}",
            "Wrong-sign {}",
            "{} that differ from ours, with no proof of who is right",
        )
        return {
            _capitalised(heading.format(what)): entries
            for what, kinds in found.items()
            for heading, entries in zip(headings, kinds, strict=True)
            if entries
        }

    def _repr_html_(self) -> str:
        low, high = self.excess_interval
        ends = dict.fromkeys([f"{low:.4g}", f"{high:.4g}"])
        facts = {
            "Objective": f"{self.objective:.10g}",
            "Excess over the optimum": " to ".join(ends) if np.isfinite(low) else None,
            "Faults": "; ".join(self.faults),
            "It would be the optimum if": "; or if ".join(self.slips),
        }
        for kind, entries in self.differences().items():
            sign = " → " if "link" in kind.lower() else " – "
            pairs = [sign.join(map(str, entry[::-1])) for entry in entries[:MOST_SHOWN]]
            if len(entries) > MOST_SHOWN:
                pairs.append("…")
            facts[f"{kind} ({len(entries)})"] = ", ".join(pairs)
        if self.optimal or self.faults:
            state = "optimal" if self.optimal else "not a valid estimate"
        else:
            state = "not optimal" if low > self.tol else "undecided"
        worst = self.violations.head(3) if high > self.tol else ()
        return facts_in_html(f"Verdict: {state}", facts, "The worst optimality conditions:", worst)

    def __repr__(self) -> str:
        low, high = self.excess_interval
        if self.optimal:
            lines = [f"Optimal: proved within {high:.1e} of the optimum."]
        elif self.faults:
            lines = [f"Not a valid estimate: {'; '.join(self.faults)}."]
        elif low > self.tol:
            lines = ["Not optimal."]
        else:
            lines = [f"Undecided: the proof is not sharp enough for tol={self.tol:g}."]
            lines += [self.doubt] if self.doubt else []
        if not self.optimal and np.isfinite(self.objective):
            lines.append(self._of_objective())
        lines += [f"It would be the optimum if {slip}." for slip in self.slips]
        if high > self.tol and len(self.violations):
            lines.append("The worst optimality conditions (a slope is the smooth part's gradient):")
            lines += [f"  {_condition(row)}" for row in self.violations.head(3).itertuples()]
        for name, far in self.distance.items():
            if far.low > 0 and high > self.tol:
                most = (
                    f"no entry by more than {far.high:.3g}"
                    if far.high < np.inf
                    else "others may be further"
                )
                lines.append(
                    f"{name}{list(far.entry)} is off the optimum's by at least {far.low:.3g}, "
                    f"and {most}."
                )
            elif far.high < np.inf:
                is_raw = not far.high / 10 <= far.scaled <= 10 * far.high
                scaled = f", or {far.scaled:.1e} on the columns' own scale" if is_raw else ""
                lines.append(
                    f"Each entry of {name} is within {far.high:.1e} of the optimum's{scaled}."
                )
        for kind, entries in self.differences().items():
            shown = ", ".join(map(str, entries[:4])) + ", ..." * (len(entries) > 4)
            order = ", as (response, predictor)" * ("link" in kind.lower() and len(entries[0]) == 2)
            lines.append(f"{kind} ({len(entries)}){order}: {shown}")
        return "\n".join(lines)

    def _of_objective(self) -> str:
        low, high = self.excess_interval
        start = (
            f"{'Apart from that, its' if self.faults else 'Its'} objective, {self.objective:.10g},"
        )
        if high <= 0:
            return f"{start} beats the optimum by {-self.excess:.3g}."
        ends = f"{low:.7g}", f"{high:.7g}"
        amount = ends[0] if ends[0] == ends[1] else f"between {ends[0]} and {ends[1]}"
        misses = "exceeds" if sign_of(self.solution.problem) > 0 else "falls short of"
        return f"{start} {misses} the optimum by {amount}."


def _capitalised(heading: str) -> str:
    """Unlike `str.capitalize`, this leaves the name of a variable as it is."""
    return heading[0].upper() + heading[1:]


def _condition(row: Any) -> str:
    group = f"[{row.group}]" if hasattr(row, "group") else ""
    name = f"{row.matrix}{group}[{row.response!r}, {row.other!r}]"
    entry = f"{name} is {row.value:.4g}, so its slope must"
    if row.condition.startswith("zero"):
        return f"{entry} be within ±{row.weight:.6g}, but is {row.slope:.6g}"
    return f"{entry} be {0.0 - row.multiplier:.6g}, but is {row.slope:.6g}"
