"""An objective as mathematics, for a notebook."""

from collections.abc import Iterable, Mapping

import numpy as np

from gengm._support.markup import function_name, number
from gengm.penalties.weights import Symbols
from gengm.posed import Posed

TERMS_IN_A_LINE = 4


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
    unknowns = [] if problem.precision.is_fixed else [r"A \succ 0"]
    if problem.p:
        unknowns.append("T")
    rows = [(rf"\min_{{{', '.join(unknowns)}}}", r" \\ & + ".join(lines))]

    held = [condition for name in binding for condition in conditions.get(name, [])]
    if problem.precision.is_fixed:
        held.append(r"A \text{ known}")
    if constraints:
        noun = "constraints" if constraints > 1 else "constraint"
        held.append(rf"\text{{{constraints} added {noun}}}")
    if held:
        rows.append((r"\text{subject to}", r",\quad ".join(dict.fromkeys(held))))
    rows.append((r"\text{where}", r",\quad ".join(_parameters(problem, " ".join(costs)))))
    body = r" \\ ".join(rf"{left} \quad & {right}" for left, right in rows)
    return rf"$\displaystyle \begin{{aligned}} {body} \end{{aligned}}$"


def _formulas(problem: Posed) -> tuple[dict[str, list[str]], dict[str, list[str]]]:
    """The costs and the conditions, under the names that a formulation gives its terms."""
    names = "log_det", "fit", "structure", "precision_l1", "links_l1", "own"
    costs: dict[str, list[str]] = {name: [] for name in names}
    if problem.settings.smooth_weight == 1:  # Any other counts among its own terms.
        costs["log_det"], costs["fit"] = [r"-\log\det A"], [r"\langle S_{yy}, A\rangle"]
        if problem.p:
            costs["fit"] += [
                r"2\langle S_{yx}, T\rangle",
                r"\operatorname{tr}(A^{-1} T S_{xx} T^\top)",
            ]
        if problem.p and problem.eta:
            exponent = "" if problem.beta == 1 else r"^\beta"
            costs["structure"] = [r"\eta \operatorname{tr}(A^{-1} T L T^\top)" + exponent]
    if problem.added is not None:
        costs["own"] = [r"\operatorname{own}(A, T)"]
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
    if problem.p:
        shown.append(rf"T = \Omega_{{yx}}\ ({problem.q} \times {problem.p})")
    values = {"eta": problem.eta, "beta": problem.beta, "lambda": problem.lam, "mu": problem.mu}
    for name, value in values.items():
        if f"\\{name}" in costs:
            said = r"\text{ is an array}" if np.ndim(value) else f" = {number(float(value))}"
            shown.append(f"\\{name}{said}")
    return shown
