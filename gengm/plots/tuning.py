"""How the penalties were chosen."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm

from gengm._support.errors import Refusal
from gengm.graphs.edges import final_step
from gengm.plots import style

_STAR: dict[str, Any] = {"marker": "*", "ms": 15, "mfc": "white", "mec": "black", "ls": ""}


def selection(search: Any, ax: Axes | None = None) -> Axes:
    """Draw the score over μ and η, at the best λ and β tried there, with a star on the choice.

    Blank cells were not tried: each path in μ stops once its score levels off. With a single η
    the plot is a curve, within a band of one standard error for cross-validation.

    Any other search is drawn over the first two settings that it varied, at the best of the rest.

    Parameters
    ----------
    search : fitted GenGMCV or GenGMIC, a graph estimator with a ``path_``, or the result of `tune`
    ax : Axes, optional
    """
    search = final_step(search)
    if not hasattr(search, "results_"):
        steps = getattr(search, "path_", getattr(search, "results", None))
        if steps is None:
            raise Refusal(
                "The selection plot needs a search, such as GenGMCV, that has been fitted."
            )
        return _of_steps(steps, ax)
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


def _of_steps(steps: pd.DataFrame, ax: Axes | None) -> Axes:
    """The settings are the columns before ``score``. A lower score is better."""
    settings = steps.iloc[:, : steps.columns.get_loc("score")]
    settings = settings.drop(columns="n_edges", errors="ignore")
    settings = settings.apply(lambda own: own if own.dtype.kind in "if" else own.map(str))
    names = [name for name in settings if settings[name].nunique() > 1][:2]
    rows = settings.assign(score=steps.score)[np.isfinite(steps.score)].sort_values("score")
    if not names or rows.empty:
        raise Refusal("This fit tried a single setting, so there is no choice to draw.")
    chosen, rows = rows.iloc[0], rows.drop_duplicates(names).sort_values(names)
    ax = style.canvas(ax, 6.5, 3.8)
    if len(names) == 1:
        ax.plot(rows[names[0]], rows.score, "o-", color=style.POSITIVE, markersize=3.5)
    else:
        colours = {"c": rows.score, "cmap": "viridis_r", "norm": PowerNorm(0.5), "s": 90}
        dots = ax.scatter(rows[names[0]], rows[names[1]], **colours)
        ax.figure.colorbar(dots, ax=ax, label="score", pad=0.02)
    axes = [*names, "score"][:2]
    ax.plot(*(chosen[name] for name in axes), **_STAR)
    for axis, name in zip((ax.xaxis, ax.yaxis), axes, strict=True):
        axis.set_label_text(name)
        if name != "score" and rows[name].dtype.kind == "f" and rows[name].min() > 0:
            style.logarithmic(axis, rows[name])
    words = (
        f"{name} = {chosen[name]:{'' if isinstance(chosen[name], str) else '.3g'}}"
        for name in settings
    )
    ax.set_title(f"Chosen: {', '.join(words)}", size="medium", loc="left", **style.LITERAL)
    return ax


def _curve(ax: Axes, rows: pd.DataFrame, search: Any, label: str) -> None:
    ax.plot(rows.mu, rows.score, "o-", color=style.POSITIVE, markersize=3.5)
    if "standard_error" in rows:
        band = rows.score - rows.standard_error, rows.score + rows.standard_error
        ax.fill_between(rows.mu, *band, color=style.POSITIVE, alpha=0.15, linewidth=0)
    ax.plot(search.mu_, search.results_.score[search.best_index_], **_STAR)
    style.level_axis(ax, rows.mu.to_numpy(), "mu")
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
    ax.set(xlabel=style.LEVELS["mu"], ylabel=style.LEVELS["eta"])
    ax.spines[:].set_visible(False)
