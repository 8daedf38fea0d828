"""Several solves in one picture: a path of solutions, and the progress of solvers."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator
from scipy import sparse

from gengm._support.checks import check_choice
from gengm._support.errors import Refusal
from gengm.data.labels import as_frame, is_frame
from gengm.plots import style
from gengm.plots.estimate import as_estimate
from gengm.solvers.loop import Progress
from gengm.solvers.solution import Solution

# A gap of zero has no place on a logarithmic axis.
SMALLEST_GAP = 1e-16


def path(
    solutions: Iterable[Solution],
    ax: Axes | None = None,
    *,
    named: int = 8,
    along: str | None = None,
) -> Axes:
    """Draw each direct link as μ, η or λ falls, in the colour of its response.

    Parameters
    ----------
    solutions : sequence of Solution
        As from `solve_path`, or from `solve` at several values of one parameter.
    ax : Axes, optional
    named : int
        Name the predictors of this many links, the largest at the end of the path.
    along : {"mu", "eta", "lam"}, optional
        By default, the first of these that varies. An array of weights counts as its largest.
    """
    steps = list(solutions) if isinstance(solutions, Iterable) else []
    if not steps or not all(isinstance(step, Solution) for step in steps):
        raise Refusal("This plot needs the results of solve or solve_path.")
    if along is not None:
        check_choice(along, "along", tuple(style.LEVELS))
    choices = list(style.LEVELS) if along is None else [along]
    varying = [name for name in choices if len({_level(step, name) for step in steps}) > 1]
    if not varying:
        raise Refusal(
            f"A path needs solutions at two or more values of {' or '.join(choices)}. Use "
            "solve_path, or solve problem.replace(...) at each value."
        )
    along = varying[0]
    steps.sort(key=lambda step: _level(step, along), reverse=True)
    levels, last = np.array([_level(step, along) for step in steps]), as_estimate(steps[-1])
    # One row a step, and one column for each link that is ever nonzero.
    links = sparse.vstack([step.sparse_links.reshape(1, -1) for step in steps], format="csr")
    ever = np.unique(links.indices)
    values, (i, j) = links[:, ever].toarray(), np.divmod(ever, len(last.predictors))

    ax, colours = style.canvas(ax, 8, 4.4), style.colours(len(last.responses))
    weights = np.abs(values).max(axis=0) / np.abs(values).max(initial=0.0)
    for k in np.argsort(weights):
        ax.plot(
            levels,
            values[:, k],
            c=colours[i[k]],
            lw=0.4 + 1.3 * weights[k],
            alpha=0.3 + 0.7 * weights[k],
        )
    ax.axhline(0, color=style.GREY, linewidth=1.2)
    style.level_axis(ax, levels, along)
    ax.set(xlim=(levels[0], levels[-1]), ylabel="Direct link")

    largest = np.argsort(-np.abs(values[-1]))[: min(named, np.count_nonzero(values[-1]))]
    largest = largest[np.argsort(values[-1, largest])]
    bottom, top = ax.get_ylim()
    for k, y in zip(largest, _apart((values[-1, largest] - bottom) / (top - bottom)), strict=True):
        ax.annotate(
            style.short(last.predictors[j[k]]),
            (levels[-1], values[-1, k]),
            (1.03, y),
            textcoords="axes fraction",
            arrowprops={"arrowstyle": "-", "color": "#BBBBBB", "lw": 0.6, "relpos": (0, 0.5)},
            annotation_clip=False,
            color=colours[i[k]],
            size="small",
            va="center",
            **style.LITERAL,
        )
    keys = [Line2D([], [], color=colour) for colour in colours]
    style.legend(ax, keys, last.responses, above=True)
    style.say_if_empty(ax, values)
    return ax


def convergence(runs: Any, ax: Axes | None = None, *, against: str | None = None) -> Axes:
    """Draw each run's proved gap against time, or against the iterations.

    Parameters
    ----------
    runs : a run, a dictionary from labels to runs, or a sequence of Solutions and other runs
        A run is a `Solution` or your own history. That is a sequence of gaps, of `Certificate`s or
        of ``(seconds, objective, gap)``, or a data frame with the column "gap" and optionally
        "seconds" and "iteration".
    ax : Axes, optional
    against : {"seconds", "iterations"}, optional
        Seconds by default, if every run has them. Without the column "iteration", each entry of a
        history counts as one.
    """
    labelled = _labelled(runs)
    histories = [_history(run) for _, run in labelled]
    is_timed = all("seconds" in history for history in histories)
    against = against or ("seconds" if is_timed else "iterations")
    check_choice(against, "against", ("seconds", "iterations"))
    if against == "seconds" and not is_timed:
        raise Refusal('A history has no seconds. Record them, or use against="iterations".')

    ax, lines = style.canvas(ax, 7, 3.8), []
    for history, colour in zip(histories, style.colours(len(histories)), strict=True):
        x = history.seconds if against == "seconds" else history.get("iteration", history.index)
        gaps, dots = np.maximum(history.gap, SMALLEST_GAP), None if len(x) < 60 else [-1]
        lines += ax.plot(x, gaps, "o-", color=colour, lw=1.4, ms=3.5, markevery=dots)
    if against == "seconds":
        ax.set_xscale("log")
    else:
        ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True))
    ax.set(yscale="log", xlabel=against.capitalize(), ylabel="Proved gap to the optimum")
    ax.grid(color="#E8E8E8", linewidth=0.6)
    failed = [isinstance(run, Solution) and not run.converged for _, run in labelled]
    names = [
        f"{name}{' (not converged)' * f}" for (name, _), f in zip(labelled, failed, strict=True)
    ]
    style.legend(ax, lines, names)
    return ax


def _labelled(runs: Any) -> list[tuple[Any, Any]]:
    if isinstance(runs, Mapping) and runs:
        return list(runs.items())
    runs = list(runs) if isinstance(runs, Iterable) and not is_frame(runs) else runs
    several = isinstance(runs, list) and any(isinstance(run, Solution) for run in runs)
    return [(getattr(run, "solver", "yours"), run) for run in (runs if several else [runs])]


def _history(run: Any) -> pd.DataFrame:
    """A run as a table of numbers with the column "gap"."""
    run = run.history if isinstance(run, Solution) else run
    try:
        if is_frame(run):
            given = as_frame(run)
            wanted = {"gap", "seconds", "iteration"}.intersection(given.columns)
            table = pd.DataFrame({name: given[name].to_numpy() for name in wanted}, dtype=float)
        else:
            rows = np.array(
                [e if isinstance(e, tuple) else getattr(e, "gap", e) for e in run], float
            )
            table = pd.DataFrame(rows, columns=["gap"] if rows.ndim == 1 else Progress._fields)
    except (TypeError, ValueError):
        table = pd.DataFrame()
    if table.empty or "gap" not in table:
        raise Refusal(
            "This plot needs the results of solve, or a history: a sequence of gaps, of "
            'certificates or of (seconds, objective, gap), or a data frame with the column "gap".'
        )
    return table


def _level(solution: Solution, name: str) -> float:
    weights = np.asarray(getattr(solution.problem, name))
    return float(weights[np.isfinite(weights)].max(initial=0.0))


def _apart(heights: Any, spacing: float = 0.045) -> Any:
    """Move sorted ``heights`` in [0, 1] up until they are ``spacing`` apart, but not past 1."""
    steps = spacing * np.arange(len(heights))
    raised = np.maximum.accumulate(heights - steps) + steps
    return np.minimum(raised, 1 - steps[::-1])
