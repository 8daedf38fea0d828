"""Programs in plain CVXPY, beside its own solvers and beside `formulate`."""

import runpy
import time
from functools import partial

import cvxpy as cp
import numpy as np
from cases import FOLDER
from measure import QUICK, row, timed
from models import SCS_SECONDS, published

import gengm.conic  # noqa: F401 (It registers the method.)

PEERS = {
    "SCS": {"solver": cp.SCS, "eps_abs": 1e-7, "eps_rel": 1e-7, "time_limit_secs": SCS_SECONDS},
    "Clarabel": {"solver": cp.CLARABEL},
}


def seconds_of(build, repeat, **options):
    """The time to write a program, compile it and solve it, and its status."""

    def solve():
        program = build()
        program.solve(**options)
        return program.status

    return timed(solve, repeat, warm_up=False, clock=time.process_time)


def beside_peers(build, peers, repeat):
    """How many times faster gengm is than the fastest of ``peers``, or 0 if it has no proof."""
    ours, status = seconds_of(build, 3, method="gengm")
    theirs = {peer: seconds_of(build, repeat, **PEERS[peer])[0] for peer in peers}
    ratio = min(theirs.values()) / ours if status == cp.OPTIMAL else 0.0
    others = "; ".join(f"{peer} {seconds:.3f} s" for peer, seconds in theirs.items())
    return ratio, f"{ours:.3f} s; {others} ({ratio:.1f}×)"


def program_rows(module):
    ratios = []
    for name, program in [*module["PROGRAMS"].items()][: 1 if QUICK else None]:
        has_likelihood = program in module["WITH_LIKELIHOOD"]
        size = 10 if QUICK else 100 if has_likelihood else 40
        build = partial(program, module["rows"](size))
        if has_likelihood:
            ratio, measured = beside_peers(build, ["SCS"], 1)
            ratios.append(ratio)
            yield row(f"{name}, {size} stocks", measured, "≥ 3×", ratio >= 3)
        else:
            ratio, measured = beside_peers(build, PEERS, 2)
            yield row(f"{name}, {size} stocks", measured, "≥ 0.67×", ratio >= 1 / 1.5)
    mean = np.exp(np.log(ratios).mean())
    yield row("programs with a likelihood", f"{mean:.1f}× in geometric mean", "≥ 15×", mean >= 15)


def plain_form_row(module, size):
    ratios = {}
    for name in [*module["MODELS"]][: 1 if QUICK else None]:
        groups = module["data"](name, size)
        plain = seconds_of(partial(module["plain"], name, groups), 3, method="gengm")[0]
        posed = timed(partial(published, module, name, groups), 3, False, time.process_time)[0]
        ratios[name] = plain / posed
    mean, worst = np.exp(np.log([*ratios.values()]).mean()), max(ratios, key=ratios.get)
    measured = f"{mean:.2f} of the time through formulate; at worst {ratios[worst]:.2f}, {worst}"
    return row(f"plain published models, {size} stocks", measured, "≤ 1.3", ratios[worst] <= 1.3)


def rows():
    if not FOLDER.exists():
        yield row("plain programs", "skipped: name their folder with --cases", "", None)
        return
    yield from program_rows(runpy.run_path(str(FOLDER / "programs.py")))
    module = runpy.run_path(str(FOLDER / "published.py"))
    yield from (plain_form_row(module, size) for size in ((10,) if QUICK else (30, 100)))
