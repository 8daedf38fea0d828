"""What depends on what: among the responses, and between predictors and responses."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import PathPatch
from matplotlib.path import Path

from gengm._support.checks import as_count
from gengm._support.types import Array, Indices
from gengm.numerics.linalg import correlation, partial_correlations
from gengm.plots import style
from gengm.plots.estimate import as_estimate

MOST_WRITTEN = 12
# Inverting a covariance leaves about this much where the precision had an exact zero.
ROUNDING = 1e-8


def residual_correlations(result: Any, ax: Axes | None = None) -> Axes:
    """Draw the (q, q) correlations that the predictors leave, with their values up to q = 12.

    Parameters
    ----------
    result : Solution or fitted estimator
    ax : Axes, optional
    """
    estimate = as_estimate(result)
    correlations, q = correlation(estimate.covariance), len(estimate.responses)
    side, margin = min(2.0 + 0.4 * q, 8), style.inches(estimate.responses)
    ax = style.canvas(ax, side + margin + 1.4, side + 0.7 * margin)
    image = ax.imshow(correlations, cmap=style.SIGNED, vmin=-1, vmax=1, interpolation="none")
    bar = ax.figure.colorbar(
        image, ax.inset_axes((1.04, 0, 0.04, 1)), ticks=[-1, 0, 1], label="Residual correlation"
    )
    bar.ax.spines[:].set_visible(False)
    if q <= MOST_WRITTEN:
        for (i, j), value in np.ndenumerate(correlations):
            text = f"{value:z.2f}".replace("-", "−")
            colour = "white" if abs(value) > 0.75 else "black"
            ax.text(j, i, text, ha="center", va="center", size="small", color=colour)
    style.name_ticks(ax.xaxis, estimate.responses, rotation=45, ha="right", rotation_mode="anchor")
    style.name_ticks(ax.yaxis, estimate.responses)
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    return ax


def network(result: Any, ax: Axes | None = None, *, most: int = 30) -> Axes:
    """Join predictors to their responses, and responses to each other.

    An edge's width shows the size of its partial correlation, and its colour the sign. Links and
    edges between responses each have their own scale of widths.

    Parameters
    ----------
    result : Solution or fitted estimator
    ax : Axes, optional
    most : int
        Show this many predictors at most. The responses take turns to pick their strongest.
    """
    estimate = as_estimate(result)
    linked = _by_turns(np.abs(estimate.partial_correlations))
    shown = np.sort(linked[: as_count(most, "most")])
    links, q = estimate.partial_correlations[:, shown], len(estimate.responses)
    between = np.triu(partial_correlations(np.linalg.inv(estimate.covariance)), 1)
    between[np.abs(between) < ROUNDING] = 0.0

    # Across, the unit is about an inch: links, then the responses' names, then arcs.
    names = [estimate.predictors[j] for j in shown]
    start, half = 3.2, style.inches(estimate.responses) / 2
    centre, end = start + half, start + 2 * half
    height = min(1.8 + max(0.19 * len(shown), 0.35 * q), 14)
    ax = style.canvas(ax, end + 2.6 + style.inches(names), height)
    left, right = (np.arange(len(shown)) + 0.5) / max(len(shown), 1), (np.arange(q) + 0.5) / q
    for i, j in np.argwhere(links):
        xs = [0, 0, start / 2, start / 2, start, centre]
        _edge(ax, xs, left[j], right[i], links[i, j] / np.abs(links).max())
    for a, b in np.argwhere(between):
        reach = end + 0.5 + 2 * (right[b] - right[a])
        xs = [centre, end, reach, reach, end, centre]
        _edge(ax, xs, right[a], right[b], between[a, b] / np.abs(between).max())

    box = {"boxstyle": "round,pad=0.3", "facecolor": "white", "edgecolor": style.GREY}
    for y, name in zip(right, estimate.responses, strict=True):
        ax.text(centre, y, style.short(name), ha="center", va="center", bbox=box, **style.LITERAL)
    ax.plot(np.zeros(len(shown)), left, "o", color="#333333", markersize=3.5)
    style.name_ticks(ax.yaxis, names, left, most=most, size="small")
    if len(shown) < len(linked):
        ax.set_ylabel(f"Each response's strongest: {len(shown)} of {len(linked)} predictors")
    ax.legend(
        [Line2D([], [], color=colour, lw=2) for colour in (style.POSITIVE, style.NEGATIVE)],
        ["positive partial correlation", "negative"],
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        ncols=2,
        frameon=False,
    )
    style.say_if_empty(ax, links)
    ax.set(xlim=(-0.05, end + 2), ylim=(1, 0), xticks=[])
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    return ax


def _by_turns(sizes: Array) -> Indices:
    """The linked predictors: each response's strongest, then each one's second, and so on."""
    ranks = np.where(sizes > 0, (-sizes).argsort(axis=1).argsort(axis=1), np.inf).min(axis=0)
    return np.lexsort((-sizes.max(axis=0), ranks))[: np.isfinite(ranks).sum()]


def _edge(ax: Axes, xs: list[float], first: float, last: float, share: float) -> None:
    """A Bézier curve between two level stubs, whose weight shows ``share``, from −1 to 1."""
    corners = np.column_stack([xs, np.repeat([first, last], 3)])
    ax.add_patch(
        PathPatch(
            Path(corners, [Path.MOVETO, Path.LINETO, *[Path.CURVE4] * 3, Path.LINETO]),
            fill=False,
            color=style.POSITIVE if share > 0 else style.NEGATIVE,
            linewidth=0.4 + 2.8 * abs(share),
            alpha=0.3 + 0.55 * abs(share),
            zorder=1 + abs(share) / 2,
        )
    )
