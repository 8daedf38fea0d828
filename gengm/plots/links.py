"""Links along an ordered axis: wavelengths, a genetic map, or their own strength."""

import re
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from gengm._support.arrays import Array, as_count, as_matrix
from gengm._support.errors import Refusal
from gengm.plots import style
from gengm.plots.estimate import Estimate, as_estimate


def direct_links(result: Any, positions: Any = None, ax: Axes | None = None) -> Axes:
    """Draw Ωyx along the predictors: a line for each response, with a dot on each link.

    Parameters
    ----------
    result : Solution or fitted estimator
    positions : array of shape (p,), optional
        Where each predictor lies, such as its wavelength. A series lends the axis its name.
        By default the predictors are evenly spaced and named.
    ax : Axes, optional
    """
    estimate = as_estimate(result)
    return _profiles(estimate, estimate.direct_links, "Direct link", positions, ax)


def coefficients(result: Any, positions: Any = None, ax: Axes | None = None) -> Axes:
    """Draw the regression coefficients along the predictors, with a dot on each direct link.

    A coefficient without a dot acts through the other responses. The arguments are those of
    `direct_links`.
    """
    estimate = as_estimate(result)
    return _profiles(estimate, estimate.coefficients, "Regression coefficient", positions, ax)


def strongest_links(result: Any, most: int = 20, ax: Axes | None = None) -> Axes:
    """Draw a bar for each of the ``most`` largest partial correlations.

    It suits predictors that have no order and no common unit. ``result`` is a `Solution` or a
    fitted estimator.
    """
    estimate = as_estimate(result)
    i, j = estimate.direct_links.nonzero()
    partial = estimate.partial_correlations[i, j]
    shown = np.argsort(-np.abs(partial), kind="stable")[: as_count(most, "most")]
    predictors = [estimate.predictors[k] for k in j[shown]]
    responses = [estimate.responses[k] for k in i[shown]]
    width = 5.5 + style.inches(predictors) + style.inches(responses)
    ax = style.canvas(ax, width, 1.2 + 0.25 * max(len(shown), 3))
    colours = np.where(partial[shown] > 0, style.POSITIVE, style.NEGATIVE)
    ax.barh(range(len(shown)), partial[shown], color=colours.tolist())
    ax.axvline(0, color=style.GREY, linewidth=1.2)
    names = [
        f"{style.short(x)} → {style.short(y)}" for x, y in zip(predictors, responses, strict=True)
    ]
    ax.set_yticks(range(len(shown)), names, **style.LITERAL)
    ax.set(xlabel="Partial correlation", ylim=(max(len(shown), 1) - 0.4, -0.6))
    style.say_if_empty(ax, partial)
    return ax


def genetic_map(result: Any, chromosomes: Any, positions_cm: Any, ax: Axes | None = None) -> Axes:
    """Draw each response's links along the genome. A dot's area shows its partial correlation.

    Parameters
    ----------
    result : Solution or fitted estimator
    chromosomes, positions_cm : sequences of length p
        Where each predictor lies, as for `structures.genetic_map`.
    ax : Axes, optional
    """
    estimate = as_estimate(result)
    q, p = estimate.direct_links.shape
    labels = np.asarray(chromosomes, dtype=object).ravel().astype(str)
    if len(labels) != p:
        raise Refusal(f"chromosomes has {len(labels)} values, but there are {p} predictors.")
    ax = style.canvas(ax, 9.5 + style.inches(estimate.responses), min(1.6 + 0.36 * q, 12))
    x = _lay_out_genome(ax, labels, _as_positions(positions_cm, "positions_cm", p))
    ax.plot(x, np.full(p, q - 0.42), "|", color="#555555", markersize=5, markeredgewidth=0.5)

    i, j = estimate.direct_links.nonzero()
    partial = estimate.partial_correlations[i, j]
    largest = np.abs(partial).max(initial=0.0) or 1.0

    def area(value: Any) -> Any:
        return 4 + 170 * np.abs(value) / largest

    def key(value: float) -> Line2D:
        colour = style.POSITIVE if value > 0 else style.NEGATIVE
        return Line2D([], [], ls="", marker="o", ms=area(value) ** 0.5, c=colour, mew=0, alpha=0.75)

    colours = np.where(partial > 0, style.POSITIVE, style.NEGATIVE)
    ax.scatter(x[j], i, area(partial), colours, alpha=0.75, linewidths=0, zorder=3, clip_on=False)
    if len(partial):
        values = [v for v in MaxNLocator(6).tick_values(-largest, largest) if 0 < v <= largest]
        values = [*values[::-1], *(-v for v in values)]
        ax.legend(
            [key(v) for v in values],
            [f"{v:+.2g}".replace("-", "−") for v in values],
            title="Partial\ncorrelation",
            loc="upper left",
            bbox_to_anchor=(1, 1),
            frameon=False,
        )
    style.say_if_empty(ax, partial)
    style.name_ticks(ax.yaxis, estimate.responses)
    ax.grid(axis="y", color="#DDDDDD", linewidth=0.6)
    ax.set(ylim=(q - 0.35, -0.6), xlabel="Chromosome", axisbelow=True)
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    return ax


def _profiles(
    estimate: Estimate, values: Array, label: str, positions: Any, ax: Axes | None
) -> Axes:
    q, p = values.shape
    x = np.arange(p) if positions is None else _as_positions(positions, "positions", p)
    order = np.argsort(x, kind="stable")
    slanted = 0.6 * style.inches(estimate.predictors) if positions is None else 0.0
    ax = style.canvas(ax, 7.5 + style.inches(estimate.responses) + slanted, 3.7 + slanted)
    lines = []
    for row, links, colour in zip(values, estimate.direct_links, style.colours(q), strict=True):
        dots = np.flatnonzero(links[order]).tolist()
        lines += ax.plot(x[order], row[order], "o-", c=colour, lw=1.1, ms=2.8, markevery=dots)
    ax.axhline(0, color=style.GREY, linewidth=1.2)  # It hides which colour was drawn last.
    if positions is None:
        slant = {"rotation": 45, "ha": "right", "rotation_mode": "anchor", "size": "small"}
        style.name_ticks(ax.xaxis, estimate.predictors, most=24, **slant)
    name = getattr(positions, "name", None) or ("Predictor" if positions is None else "Position")
    ax.set_xlabel(str(name), **style.LITERAL)
    ax.set_ylabel(label)
    ax.margins(x=0.01)
    style.legend(ax, lines, estimate.responses)
    style.say_if_empty(ax, values)
    return ax


def _as_positions(values: Any, label: str, p: int) -> Array:
    positions = as_matrix(values, label).ravel()
    if len(positions) != p:
        raise Refusal(f"{label} has {len(positions)} values, but there are {p} predictors.")
    return positions


def _lay_out_genome(ax: Axes, labels: Any, positions: Array) -> Array:
    """Set the chromosomes end to end as named bands, and return each marker's place."""
    names = sorted(set(labels.tolist()), key=_natural)
    lengths = np.array([np.ptp(positions[labels == name]) for name in names])
    margin = 0.15 * (lengths.mean() or 1.0)
    edges = np.r_[0, np.cumsum(lengths + 2 * margin)]
    x = np.empty(len(labels))
    for k, name in enumerate(names):
        on = labels == name
        x[on] = edges[k] + margin + positions[on] - positions[on].min()
        if k % 2 == 0:
            ax.axvspan(edges[k], edges[k + 1], color="#F1F1F1", linewidth=0, zorder=0)
    crowded = sum(map(len, names)) > 50
    centres = (edges[:-1] + edges[1:]) / 2
    style.name_ticks(ax.xaxis, names, centres, size="small", rotation=90 * crowded)
    ax.set_xlim(0, edges[-1])
    return x


def _natural(name: str) -> list[Any]:
    """A key that sorts chr2 before chr10."""
    return [int(part) if k % 2 else part for k, part in enumerate(re.split(r"(\d+)", name))]
