"""`Verdict`: what `verify` found, and its account in plain words."""

from collections.abc import Callable
from dataclasses import dataclass, fields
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
        The objective at the candidate; infinite outside the objective's domain.
    excess : float
        By how much ``objective`` is worse than that of ``solution``.
    excess_interval : (float, float)
        Proved limits on its excess over the true optimum.
    faults : tuple of str
        Why the candidate is not a valid point, such as an asymmetric precision.
    violations : data frame
        The optimality conditions that fail, worst first, in the columns of `Solution.kkt`.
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
        on the largest error of an entry, and the ``entry`` that is furthest off.
    doubt : str or None
        Why the proof is not sharper, which matters if the verdict is undecided.
    slips : tuple of str
        Usual mistakes under which the candidate would be the optimum.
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
    violations: pd.DataFrame
    missing: tuple[Entry, ...]
    spurious: tuple[Entry, ...]
    wrong_sign: tuple[Entry, ...]
    undecided: tuple[Entry, ...]
    slips: tuple[str, ...]
    edges: Differences
    parts: dict[str, Differences]
    distance: dict[str, Distance]
    doubt: str | None
    solution: Any
    tol: float
    _prove: Callable[[], Proof] | None

    def __bool__(self) -> bool:
        return self.optimal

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
        return plain(
            {name: value for name, value in own.items() if name not in ("solution", "_prove")}
        )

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
        if high > self.tol and np.isfinite(self.objective):
            ends = f"{low:.7g}", f"{high:.7g}"
            amount = ends[0] if ends[0] == ends[1] else f"between {ends[0]} and {ends[1]}"
            misses = "exceeds" if sign_of(self.solution.problem) > 0 else "falls short of"
            lines.append(f"Its objective, {self.objective:.10g}, {misses} the optimum by {amount}.")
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
                lines.append(f"Each entry of {name} is within {far.high:.1e} of the optimum's.")
        for kind, entries in self.differences().items():
            shown = ", ".join(map(str, entries[:4])) + ", ..." * (len(entries) > 4)
            order = ", as (response, predictor)" * ("link" in kind.lower() and len(entries[0]) == 2)
            lines.append(f"{kind} ({len(entries)}){order}: {shown}")
        return "\n".join(lines)


def _capitalised(heading: str) -> str:
    """Unlike `str.capitalize`, this leaves the name of a variable as it is."""
    return heading[0].upper() + heading[1:]


def _condition(row: Any) -> str:
    entry = f"{row.matrix}[{row.response!r}, {row.other!r}] is {row.value:.4g}, so its slope must"
    if row.condition.startswith("zero"):
        return f"{entry} be within ±{row.weight:.6g}, but is {row.slope:.6g}"
    return f"{entry} be {0.0 - row.multiplier:.6g}, but is {row.slope:.6g}"
