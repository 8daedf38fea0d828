"""Measure how often `verify` names a planted slip, and whether it ever blames an early stop.

    python measure_diagnoses.py [planted stopped] [--quick]

It needs the published models beside the checkout.
"""

import re
import runpy
import sys
import time
import warnings
from itertools import combinations
from pathlib import Path

import cvxpy as cp
import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import gengm

QUICK = "--quick" in sys.argv
PUBLISHED = Path(__file__).resolve().parents[2] / "shared" / "cases" / "published.py"
COLUMNS = 12
LARGE = r"'(term \d)' is so large"
MATCH = 0.03  # A factor is right if it is within this share of the planted one.


class Published:
    """A published model on some stocks, with each of its costs as a named term."""

    def __init__(self, module, name, first=0):
        self.parts, self.name = module["MODELS"][name], name
        rows = np.hstack(module["data"]("toeplitz", first + COLUMNS)[0])[:250, first:]
        self.groups = module["split"](name, rows)
        self.weights = np.linspace(0.5, 1.5, len(self.groups)) if self.groups[1:] else np.ones(1)

    def model(self, slips=()):
        slips = dict(slips)
        root = np.sqrt(slips.get("fit", 1))
        problems = [gengm.Problem(root * X, root * Y, mu=0.0) for X, Y in self.groups]
        model = gengm.conic.formulate(problems, None if "equally" in slips else self.weights)
        cost, *rules = self.parts(model.precision, model.direct_links)
        terms = cost.args if isinstance(cost, cp.AddExpression) else [cost]
        model.terms |= {f"term {k}": slips.get(f"term {k}", 1) * t for k, t in enumerate(terms)}
        model.constraints += rules
        if "diagonal" in slips:
            model.terms["diagonal"] = slips["diagonal"] * sum(map(cp.trace, model.precision))
        return model

    def is_felt(self, slip, slips, theirs):
        """Whether one of ``slips`` changes the optimum, given the others. Some terms are idle."""
        if slip[0] in ("covariance", "negated") or len(slips) == 1:
            return True
        others = self.model([other for other in slips if other != slip]).solve(tol=1e-9)
        return np.abs(np.subtract(others.precision, theirs.precision)).max() > 1e-4

    def slips(self, rng):
        """Each slip that this model can have."""
        terms = [name for name in self.model().terms if name.startswith("term")]
        found = [(name, rng.choice([2, 0.5, rng.uniform(0.3, 0.8)])) for name in terms]
        n = len(self.groups[0][1])
        found += [("diagonal", 0.1), ("fit", n / (n - 1)), ("covariance", None)]
        found += [("equally", None)] if len(self.groups) > 1 else []
        return found + ([("negated", None)] if self.groups[0][0].size else [])


def is_named(verdict, slips, weights):
    """Whether the verdict has each of ``slips``, and no other."""
    slips, words = dict(slips), " ".join(verdict.slips)
    wanted = {"diagonal": 0.0} | {name: value for name, value in slips.items() if value}
    if "equally" in slips:
        wanted |= {f"group {k}": 1 / weight for k, weight in enumerate(weights)}
    # Of a term that leaves nothing, no more can be known than that its factor is large.
    large = [name for name in re.findall(LARGE, words) if slips.get(name, 1) > 1]
    wanted |= {name: verdict.factors[name] for name in large}
    found = verdict.factors.items()
    has_factors = all(np.isclose(value, wanted.get(name, 1), MATCH, 0) for name, value in found)
    has_forms = all((form in words) == (form in slips) for form in ("covariance", "negated"))
    return bool(words) and has_factors and has_forms and ("fit" in slips) == ("n − 1" in words)


def planted(module):
    """How many planted slips are named rightly, and the time of a verdict over that of a solve."""
    rng = np.random.default_rng(0)
    for name in [*module["MODELS"]][: 1 if QUICK else None]:
        case, counts, ratios = Published(module, name), {1: [], 2: []}, []
        started = time.process_time()
        for _ in range(3):
            case.model().solve()
        seconds, slips = (time.process_time() - started) / 3, case.slips(rng)
        for some in [*combinations(slips, 1), *combinations(slips, 2)][: 1 if QUICK else None]:
            theirs = case.model(some).solve(tol=1e-9)
            A = theirs.covariance if "covariance" in dict(some) else theirs.precision
            T = [-T if "negated" in dict(some) else T for T in theirs.direct_links]
            started = time.process_time()
            verdict = gengm.verify(case.model(), A, T)
            if not verdict.optimal:  # Some slips change nothing.
                ratios.append((time.process_time() - started) / seconds)
                felt = [slip for slip in some if case.is_felt(slip, some, theirs)]
                counts[len(some)].append(is_named(verdict, felt, case.weights))
                if not counts[len(some)][-1]:
                    print(name, dict(some), verdict.slips, file=sys.stderr)
        alone, pairs = (f"{sum(found)} of {len(found)}" for found in counts.values())
        yield {"model": name, "alone": alone, "in pairs": pairs, "most time": max(ratios)}


def stopped(module):
    """How many candidates that merely stopped early get a diagnosis."""
    for name in [*module["MODELS"]][: 1 if QUICK else None]:
        verdicts = []
        for first in range(0, COLUMNS if QUICK else 8 * COLUMNS, COLUMNS):
            case = Published(module, name, first)
            for solver, options in ("admm", {"max_iter": 0}), ("scs", {"max_iters": 25}):
                theirs = case.model().solve(solver, tol=1e-12, **options)
                verdicts.append(gengm.verify(case.model(), theirs.precision, theirs.direct_links))
        wrong = [verdict for verdict in verdicts if not verdict.optimal]
        for verdict in (verdict for verdict in wrong if verdict.slips):
            print(name, verdict.slips, file=sys.stderr)
        blamed = sum(bool(verdict.slips) for verdict in wrong)
        yield {"model": name, "not optimal": len(wrong), "diagnosed": blamed}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        for part in planted, stopped:
            if not PUBLISHED.exists():
                print(f"{part.__name__}: skipped, since the published models are absent.")
            elif part.__name__ in sys.argv or not set(sys.argv[1:]) - {"--quick"}:
                table = pd.DataFrame(part(runpy.run_path(str(PUBLISHED))))
                print(f"\n{part.__doc__}\n{table.round(1).to_string(index=False)}", flush=True)
