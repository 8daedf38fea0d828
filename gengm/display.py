"""What a notebook shows: an objective as mathematics, and a result as a small table."""

import html
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from gengm._support.markup import function_name, number, without_mathematics
from gengm.certificate.bound import Certificate
from gengm.penalties.weights import Symbols
from gengm.problem import Posed
from gengm.solvers.solution import Solution
from gengm.verification.verdict import Verdict

MOST_LINKS = 5
TERMS_IN_A_LINE = 4
_LEFT = 'style="text-align: left"'


def objective(
    problem: Posed,
    terms: Mapping[str, bool] | None = None,
    binding: Iterable[str] = ("precision_l1", "links_l1"),
    constraints: int = 0,
) -> str:
    """The program in LaTeX: the terms that are there, their conditions, and their parameters.

    A formulation gives its ``terms``, each with whether it is still the problem's own, the
    penalties whose conditions are still ``binding``, and its number of added ``constraints``.
    """
    formulas, conditions = _formulas(problem)
    kept = dict.fromkeys(formulas, True) if terms is None else terms
    costs = []
    for name, is_ours in kept.items():
        costs += formulas[name] if is_ours else [f"{function_name(name)}(A, T)"]
    lines = [
        " + ".join(costs[k : k + TERMS_IN_A_LINE]).replace("+ -", "- ")
        for k in range(0, len(costs), TERMS_IN_A_LINE)
    ] or ["0"]
    unknowns = [r"A \succ 0"] * (not problem.precision.is_fixed) + ["T"] * bool(problem.p)
    rows = [(rf"\min_{{{', '.join(unknowns)}}}", r" \\ & + ".join(lines))]

    held = [condition for name in binding for condition in conditions.get(name, [])]
    held += [r"A \text{ known}"] * problem.precision.is_fixed
    if constraints:
        held.append(rf"\text{{{constraints} added constraint{'s' * (constraints > 1)}}}")
    if held:
        rows.append((r"\text{subject to}", r",\quad ".join(dict.fromkeys(held))))
    rows.append((r"\text{where}", r",\quad ".join(_parameters(problem, " ".join(costs)))))
    body = r" \\ ".join(rf"{left} \quad & {right}" for left, right in rows)
    return rf"$\displaystyle \begin{{aligned}} {body} \end{{aligned}}$"


def of_formulation(model: Any) -> str | None:
    """A formulation of one group as it stands, in LaTeX."""
    if model.weights is not None:
        return None
    (group,), intact, present = model.groups, model.intact(), set(map(id, model.constraints))
    binding = [name for name, rules in group.constraints.items() if set(map(id, rules)) <= present]
    terms = {name: name in intact for name in model.terms}
    return objective(group.problem, terms, binding, len(model.own_constraints()))


def _formulas(problem: Posed) -> tuple[dict[str, list[str]], dict[str, list[str]]]:
    """The costs and the conditions, under the names that a formulation gives its terms."""
    links = [r"2\langle S_{yx}, T\rangle", r"\operatorname{tr}(A^{-1} T S_{xx} T^\top)"]
    prior = r"\eta \operatorname{tr}(A^{-1} T L T^\top)" + r"^\beta" * (problem.beta != 1)
    costs = {
        "log_det": [r"-\log\det A"],
        "fit": [r"\langle S_{yy}, A\rangle", *links * bool(problem.p)],
        "structure": [prior] * bool(problem.p and problem.eta),
        "precision_l1": [],
        "links_l1": [],
        "own": [r"\operatorname{own}(A, T)"] * (problem.added is not None),
    }
    if not problem.settings.has_smooth_part:
        costs |= {"log_det": [], "fit": [], "structure": []}
    penalties = {"precision_l1": (problem.precision_penalty, problem.settings.lam)}
    if problem.p:
        penalties["links_l1"] = problem.links_penalty, problem.settings.mu
    conditions = {}
    for name, (penalty, weights) in penalties.items():
        symbols = Symbols.of(weights)
        costs[name], conditions[name] = penalty.typeset(symbols)
        if weights.has_infinity:
            conditions[name].append(
                rf"{symbols.matrix}_{{ij}} = 0 \text{{ if }} {symbols.weight}_{{ij}} = \infty"
            )
    return costs, conditions


def _parameters(problem: Posed, costs: str) -> list[str]:
    shown = [rf"A = \Omega_{{yy}}\ ({problem.q} \times {problem.q})"]
    shown += [rf"T = \Omega_{{yx}}\ ({problem.q} \times {problem.p})"] * bool(problem.p)
    values = {"eta": problem.eta, "beta": problem.beta, "lambda": problem.lam, "mu": problem.mu}
    for name, value in values.items():
        if f"\\{name}" in costs:
            said = r"\text{ is an array}" if np.ndim(value) else f" = {number(float(value))}"
            shown.append(f"\\{name}{said}")
    return shown


def _cell(value: Any) -> str:
    return html.escape(f"{value:.4g}" if isinstance(value, float) else str(value))


def _facts(title: str, facts: Mapping[str, Any], caption: str = "", frame: Any = ()) -> str:
    """The ``facts`` that are not empty, and under them the rows of ``frame``."""
    rows = [
        f"<tr><th {_LEFT}>{name}</th><td {_LEFT}>{_cell(value)}</td></tr>"
        for name, value in facts.items()
        if value not in ("", None)
    ]
    markup = f"<p><strong>{title}</strong></p><table>{''.join(rows)}</table>"
    if len(frame):
        markup += f"<p>{caption}</p>"
        markup += frame.to_html(index=False, border=0, float_format="{:.4g}".format)
    return without_mathematics(markup)


def _bounds(result: Solution | Certificate) -> dict[str, str]:
    return {
        "Objective": f"{result.objective:.10g}",
        "Lower bound": f"{result.lower_bound:.10g}",
        "Gap": f"{result.gap:.1e}",
    }


def of_certificate(certificate: Certificate) -> str:
    """Both ends of the proof, in HTML."""
    return _facts("Certificate", _bounds(certificate))


def of_solution(solution: Solution) -> str:
    """The proof and the strongest links, in HTML."""
    state = "converged" if solution.converged else "not converged"
    facts = _bounds(solution) | {
        "Links": f"{solution.n_links} of {solution.problem.q}×{solution.problem.p}",
        "Solver": f"{solution.solver}, {solution.seconds:.3g} s",
        "Why it stopped": solution.failure,
    }
    links = solution.links().head(MOST_LINKS) if solution.n_links else ()
    title = f"Solution: {state if solution.certified else 'not certified'}"
    return _facts(title, facts, "The strongest links:", links)


def of_verdict(verdict: Verdict) -> str:
    """The verdict, the links that differ and the worst conditions, in HTML."""
    low, high = verdict.excess_interval
    ends = dict.fromkeys([f"{low:.4g}", f"{high:.4g}"])
    facts = {
        "Objective": f"{verdict.objective:.10g}",
        "Excess over the optimum": " to ".join(ends) if np.isfinite(low) else None,
        "Faults": "; ".join(verdict.faults),
        "It would be the optimum if": "; or if ".join(verdict.slips),
    }
    for kind, entries in verdict.differences().items():
        pairs = [
            (" → " if "link" in kind.lower() else " – ").join(map(str, entry[::-1]))
            for entry in entries[:MOST_LINKS]
        ]
        facts[f"{kind} ({len(entries)})"] = ", ".join(pairs + ["…"] * (len(entries) > MOST_LINKS))
    if verdict.optimal or verdict.faults:
        state = "optimal" if verdict.optimal else "not a valid estimate"
    else:
        state = "not optimal" if low > verdict.tol else "undecided"
    worst = verdict.violations.head(3) if high > verdict.tol else ()
    return _facts(f"Verdict: {state}", facts, "The worst optimality conditions:", worst)
