"""How a fit was reached: the path in μ, the choice of penalties, and the solvers' progress."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, NullFormatter
from scipy import sparse

from gengm._support.errors import Refusal
from gengm.plots import style
from gengm.plots.estimate import as_estimate
from gengm.solvers.solution import Solution

# A gap of zero has no place on a logarithmic axis.
SMALLEST_GAP = 1e-16
_STAR: dict[str, Any] = {"marker": "*", "ms": 15, "mfc": "white", "mec": "black", "ls": ""}


def path(solutions: Iterable[Solution], ax: Axes | None = None, *, named: int = 8) -> Axes:
    """Draw each direct link as μ falls, in the colour of its response.

    Parameters
    ----------
    solutions : sequence of Solution
        As from `solve_path`. Where μ is an array of weights, the axis shows the largest.
    ax : Axes, optional
    named : int
        Name the predictors of this many links, the largest at the end of the path.
    """
    steps = sorted(_as_solutions(solutions), key=_level, reverse=True)
    mus, last = np.array([_level(step) for step in steps]), as_estimate(steps[-1])
    if mus[0] == mus[-1]:
        raise Refusal("A path needs solutions at two or more values of mu. Use solve_path.")
    # One row a step, and one column for each link that is ever nonzero.
    links = sparse.vstack([step.sparse_links.reshape(1, -1) for step in steps], format="csr")
    ever = np.unique(links.indices)
    values, (i, j) = links[:, ever].toarray(), np.divmod(ever, len(last.predictors))

    ax, colours = style.canvas(ax, 8, 4.4), style.colours(len(last.responses))
    weights = np.abs(values).max(axis=0) / np.abs(values).max(initial=0.0)
    for k in np.argsort(weights):
        ax.plot(
            mus,
            values[:, k],
            c=colours[i[k]],
            lw=0.4 + 1.3 * weights[k],
            alpha=0.3 + 0.7 * weights[k],
        )
    ax.axhline(0, color=style.GREY, linewidth=1.2)
    _mu_axis(ax, mus)
    ax.set(xlim=(mus[0], mus[-1]), ylabel="Direct link")

    largest = np.argsort(-np.abs(values[-1]))[: min(named, np.count_nonzero(values[-1]))]
    largest = largest[np.argsort(values[-1, largest])]
    bottom, top = ax.get_ylim()
    for k, y in zip(largest, _apart((values[-1, largest] - bottom) / (top - bottom)), strict=True):
        ax.annotate(
            style.short(last.predictors[j[k]]),
            (mus[-1], values[-1, k]),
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


def selection(search: Any, ax: Axes | None = None) -> Axes:
    """Draw the score over μ and η, at the best λ and β tried there, with a star on the choice.

    Blank cells were not tried: each path in μ stops once its score levels off. With a single η
    the plot is a curve, within a band of one standard error for cross-validation.

    Parameters
    ----------
    search : fitted GenGMCV or GenGMIC
    ax : Axes, optional
    """
    if not hasattr(search, "results_"):
        raise Refusal("The selection plot needs a GenGMCV or GenGMIC that has been fitted.")
    rows = search.results_.dropna(subset="score").sort_values("score")
    rows = rows.drop_duplicates(["mu", "eta"])
    if hasattr(search, "criterion"):
        label = search.criterion.upper()
    else:
        loss = "deviance" if search.scoring == "likelihood" else "squared error"
        label = f"Cross-validated {loss}"
    ax = style.canvas(ax, 7.5, 3.8)
    if rows.eta.nunique() > 1:
        _surface(ax, rows, search, label)
    else:
        _curve(ax, rows.sort_values("mu"), search, label)
    chosen = f"μ = {search.mu_:.3g}, η = {search.eta_:.3g}, λ = {search.lam_:.3g}"
    ax.set_title(f"Chosen: {chosen}, β = {search.beta_:.3g}", size="medium", loc="left")
    return ax


def convergence(
    solutions: Solution | Iterable[Solution] | Mapping[str, Solution], ax: Axes | None = None
) -> Axes:
    """Draw each solver's proved gap against time.

    Parameters
    ----------
    solutions : Solution, a sequence of them, or a dictionary from labels to them
        By default each is labelled with its solver.
    ax : Axes, optional
    """
    runs = _as_solutions(solutions.values() if isinstance(solutions, Mapping) else solutions)
    names = list(solutions) if isinstance(solutions, Mapping) else [run.solver for run in runs]
    ax, lines = style.canvas(ax, 7, 3.8), []
    for run, colour in zip(runs, style.colours(len(runs)), strict=True):
        seconds, _, gaps = np.transpose(run.history)
        gaps, dots = np.maximum(gaps, SMALLEST_GAP), None if len(gaps) < 60 else [-1]
        lines += ax.plot(seconds, gaps, "o-", color=colour, lw=1.4, ms=3.5, markevery=dots)
    ax.set(xscale="log", yscale="log", xlabel="Seconds", ylabel="Proved gap to the optimum")
    ax.grid(color="#E8E8E8", linewidth=0.6)
    notes = ["" if run.converged else " (not converged)" for run in runs]
    style.legend(ax, lines, [f"{name}{note}" for name, note in zip(names, notes, strict=True)])
    return ax


def _as_solutions(solutions: Any) -> list[Solution]:
    found = list(solutions) if isinstance(solutions, Iterable) else [solutions]
    if not found or not all(isinstance(solution, Solution) for solution in found):
        raise Refusal("This plot needs the results of solve or solve_path.")
    return found


def _level(solution: Solution) -> float:
    weights = np.asarray(solution.problem.mu)
    return float(weights[np.isfinite(weights)].max(initial=0.0))


def _apart(heights: Any, spacing: float = 0.045) -> Any:
    """Move sorted ``heights`` in [0, 1] up until they are ``spacing`` apart, but not past 1."""
    steps = spacing * np.arange(len(heights))
    raised = np.maximum.accumulate(heights - steps) + steps
    return np.minimum(raised, 1 - steps[::-1])


def _mu_axis(ax: Axes, mus: Any) -> None:
    if mus.min() > 0:
        ax.set_xscale("log")
        if mus.max() < 1000 * mus.min():
            ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        ax.xaxis.set(major_formatter="{x:g}", minor_formatter=NullFormatter())
    else:
        ax.set_xscale("symlog", linthresh=mus[mus > 0].min(initial=1.0), linscale=0.3)
    ax.set_xlabel("Penalty on the links, μ")


def _curve(ax: Axes, rows: pd.DataFrame, search: Any, label: str) -> None:
    ax.plot(rows.mu, rows.score, "o-", color=style.POSITIVE, markersize=3.5)
    if "standard_error" in rows:
        band = rows.score - rows.standard_error, rows.score + rows.standard_error
        ax.fill_between(rows.mu, *band, color=style.POSITIVE, alpha=0.15, linewidth=0)
    ax.plot(search.mu_, search.results_.score[search.best_index_], **_STAR)
    _mu_axis(ax, rows.mu.to_numpy())
    ax.invert_xaxis()
    ax.set_ylabel(label)


def _surface(ax: Axes, rows: pd.DataFrame, search: Any, label: str) -> None:
    scores = rows.pivot(index="eta", columns="mu", values="score").iloc[:, ::-1]
    # The square root spends most of the colours near the best score, where the choice is made.
    norm = PowerNorm(0.5)
    mesh = ax.pcolormesh(
        np.arange(scores.shape[1] + 1) - 0.5,
        np.arange(scores.shape[0] + 1) - 0.5,
        scores.to_numpy(),
        cmap="viridis_r",
        norm=norm,
        edgecolors="white",
        linewidth=0.5,
    )
    bar = ax.figure.colorbar(mesh, ax=ax, label=label, pad=0.02, format="{x:.4g}")
    bar.set_ticks(norm.inverse(np.linspace(0, 1, 6)).tolist())
    bar.ax.spines[:].set_visible(False)
    ax.plot(scores.columns.get_loc(search.mu_), scores.index.get_loc(search.eta_), **_STAR)
    style.name_ticks(ax.xaxis, [f"{mu:.2g}" for mu in scores.columns], most=8)
    style.name_ticks(ax.yaxis, [f"{eta:.2g}" for eta in scores.index], most=12)
    ax.set(xlabel="Penalty on the links, μ", ylabel="Weight of the structure, η")
    ax.spines[:].set_visible(False)
