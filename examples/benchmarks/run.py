"""How fast is gengm at equal accuracy? Prints a table and draws gap against time.

Name groups to run only those, as in ``run.py scale peers``. ``--quick`` only checks that it runs.
"""

import sys

import cases
import features
import graph_models
import graphs
import models
import peers
import programs
import reading
import scale
import search
import verdicts
import workflows
from measure import timed
from threadpoolctl import threadpool_limits

import gengm

GROUPS = {
    "cases": cases,
    "models": models,
    "programs": programs,
    "verdicts": verdicts,
    "scale": scale,
    "peers": peers,
    "search": search,
    "graphs": graphs,
    "graph_models": graph_models,
    "reading": reading,
    "features": features,
    "workflows": workflows,
}


def draw_convergence():
    solvers = ["auto", "cd", "newton", "proximal", "owlqn", "scs", "clarabel", "alternating-conic"]
    runs = [timed(lambda s=s: gengm.solve(peers.scenario(), s), 1)[1] for s in solvers]
    gengm.plots.convergence(runs).figure.savefig("convergence.png", dpi=130, bbox_inches="tight")


if __name__ == "__main__":
    chosen = [name for name in GROUPS if name in sys.argv]
    print("| work | measured | target | |\n|---|---|---|---|")
    with threadpool_limits(1):
        for name in chosen or GROUPS:
            for row in GROUPS[name].rows():
                verdict = "" if row["met"] is None else "met" if row["met"] else "**missed**"
                print(
                    f"| {row['work']} | {row['measured']} | {row['target']} | {verdict} |",
                    flush=True,
                )
        if not chosen:
            draw_convergence()
