"""Findings and fitted links along a genetic map."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator
from scipy.optimize import isotonic_regression

from gengm._support.errors import Refusal
from gengm._support.types import Array
from gengm.data.arrays import as_matrix
from gengm.data.labels import positions
from gengm.inference.listing import KINDS
from gengm.plots import style
from gengm.plots.estimate import as_estimate
from gengm.structures import map_of

MOST_NAMED = 20  # With more responses, the rows are too close for names.
MARKS: dict[str, dict[str, Any]] = {
    KINDS["direct"]: {"marker": "o", "ms": 7},
    KINDS["conditional"]: {"marker": "o", "ms": 7, "mfc": "white", "mew": 1.5},
    KINDS["shared"]: {"marker": "D", "ms": 6},
    (MOVED := "also moved by the locus"): {"marker": "D", "ms": 4, "c": style.GREY},
}

_NAME_WIDTH = 0.018  # That of an upright name, as a share of a plot's.


def findings(table: pd.DataFrame, structure: Any, ax: Axes | None = None) -> Axes:
    """Draw each finding's lead marker by name, and a bar across its candidates.

    The lead's mark shows the finding's kind, and its colour the sign. A small grey mark stands on
    each other response that the locus moves.

    Parameters
    ----------
    table : data frame
        The result of `discover`.
    structure : sparse matrix
        The `structures.genetic_map` that it was given.
    ax : Axes, optional
    """
    if (places := map_of(structure)) is None:
        raise Refusal("structure must come from structures.genetic_map.")
    named = ((found.response, *found.affects) for found in table.itertuples())
    responses = list(dict.fromkeys(chain.from_iterable(named)))
    ax, x = _genome(ax, list(map(str, responses)), *places)
    table = table.assign(lead=np.array(positions(table.predictor, structure.names, len(x)), int))
    shown, turns = set(), Counter[int]()
    for found in table.iloc[np.argsort(x[table.lead], kind="stable")].itertuples():
        row, lead, words = responses.index(found.response), found.lead, KINDS[found.kind]
        near = np.array(positions(found.candidates, structure.names, len(x)))
        near = x[near[places[0][near] == places[0][lead]]]
        effect = found.total_effect if found.kind == "shared" else found.partial_correlation
        colour = style.POSITIVE if effect > 0 else style.NEGATIVE
        ax.plot([near.min(), near.max()], [row, row], c=colour, lw=5, alpha=0.4)
        ax.plot(x[lead], row, c=colour, zorder=3, **MARKS[words])
        name = f"{style.short(str(found.predictor))}, {places[1][lead]:.0f} cM"
        _name(ax, name, x[lead], row, above=turns[row] % 2 == 0)
        turns[row] += 1
        shown.add(words)
        for other in set(found.affects) - set(table.response[table.lead == lead]):
            ax.plot(x[lead], responses.index(other), **MARKS[MOVED])
            shown.add(MOVED)
    if names := [words for words in MARKS if words in shown]:
        keys = [Line2D([], [], ls="", **{"c": "#444444", **MARKS[words]}) for words in names]
        above: dict[str, Any] = {"loc": "lower left", "bbox_to_anchor": (0, 1), "ncols": len(keys)}
        ax.legend(keys, names, frameon=False, fontsize="small", handletextpad=0.2, **above)
    style.say_if_empty(ax, len(table))
    return ax


def evidence(lods: pd.Series, table: pd.DataFrame, places: Any = None) -> Axes:
    """Draw each predictor's score along the columns, or at its ``places`` on a map.

    The candidates of the findings in ``table`` are coloured, and their leads are named.
    """
    ax, y = style.canvas(None, 9.5, 3.9), lods.to_numpy()
    if places is None:
        x, runs = np.arange(len(lods), dtype=float), np.zeros(len(lods))
        ticks = np.unique(np.linspace(0, len(x) - 1, 8).round().astype(int))
        style.name_ticks(ax.xaxis, [str(name) for name in lods.index[ticks]], ticks)
        ax.set(xlim=(-0.5, len(x) - 0.5), xlabel="Predictor")
    else:
        x, runs = _lay_out_genome(ax, *places), places[0]
        ax.set_xlabel("Chromosome")
    for run in np.unique(runs):
        on = np.flatnonzero(runs == run)[np.argsort(x[runs == run], kind="stable")]
        ax.plot(x[on], y[on], color="#555555", linewidth=1)
    leads = []
    for found in table.drop_duplicates("predictor").itertuples():
        lead, *_ = near = lods.index.get_indexer(found.candidates)
        ax.plot(x[near], y[near], "o", color=style.POSITIVE, markersize=3)
        leads.append((x[lead], y[lead], style.short(str(found.predictor))))
    ax.set(ylim=(0, 1.1 * max(y.max(), 1)), ylabel="LOD score")
    if leads:
        _name_along_top(ax, *zip(*sorted(leads), strict=True))
    return ax


def _name_along_top(ax: Axes, x: Any, y: Any, names: Any) -> None:
    """Stand the ``names`` side by side above the plot, each with a line to its point."""
    left, right = ax.get_xlim()
    spacing = min(_NAME_WIDTH, 1 / len(names)) * np.arange(len(names))
    # The nearest places, as shares of the width, that keep this spacing and stay inside.
    shifts = isotonic_regression((np.array(x) - left) / (right - left) - spacing).x
    places = shifts.clip(0, 1 - spacing[-1]) + spacing
    line = {"arrowstyle": "-", "color": style.GREY, "linewidth": 0.6, "relpos": (0.5, 0)}
    look: dict[str, Any] = {"rotation": 90, "ha": "center", "va": "bottom", "size": "small"}
    look |= {"textcoords": "axes fraction", "arrowprops": line, **style.LITERAL}
    for name, point, place in zip(names, zip(x, y, strict=True), places, strict=True):
        ax.annotate(name, point, (place, 1.02), **look)


def genetic_map(
    result: Any, chromosomes: Any = None, positions_cm: Any = None, ax: Axes | None = None
) -> Axes:
    """Draw each response's links along the genome. A dot's area shows its partial correlation.

    Each response's strongest link is named.

    Parameters
    ----------
    result : Solution or fitted estimator
    chromosomes, positions_cm : sequences of length p, optional
        Where each predictor lies; by default as in the `structures.genetic_map` that was fitted.
    ax : Axes, optional
    """
    estimate = as_estimate(result)
    if chromosomes is not None and positions_cm is not None:
        chromosomes = estimate.per_predictor(chromosomes, "chromosomes").astype(str)
        positions_cm = estimate.per_predictor(positions_cm, "positions_cm")
        places = chromosomes, as_matrix(positions_cm, "positions_cm").ravel()
    elif estimate.map is None or chromosomes is not None or positions_cm is not None:
        raise Refusal("Give chromosomes and positions_cm, or fit with a structures.genetic_map.")
    else:
        places = estimate.map
    ax, x = _genome(ax, estimate.responses, *places)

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
    for row, sizes in enumerate(np.abs(estimate.partial_correlations)):
        if sizes.any() and len(estimate.responses) <= MOST_NAMED:
            _name(ax, estimate.predictors[sizes.argmax()], x[sizes.argmax()], row, above=True)
    style.say_if_empty(ax, partial)
    return ax


def _genome(
    ax: Axes | None, responses: Sequence[str], chromosomes: Any, positions_cm: Array
) -> tuple[Axes, Array]:
    """Axes with a row for each response and a tick for each marker, and the markers' places."""
    q = max(len(responses), 1)
    ax = style.canvas(ax, 9.5 + style.inches(responses), min(1.4 + 0.46 * q, 12))
    x = _lay_out_genome(ax, chromosomes, positions_cm)
    ax.plot(x, np.full(len(x), q - 0.32), "|", color="#555555", markersize=5, markeredgewidth=0.5)
    style.name_ticks(ax.yaxis, responses)
    ax.grid(axis="y", color="#DDDDDD", linewidth=0.6)
    ax.set(ylim=(q - 0.25, -0.7), xlabel="Chromosome", axisbelow=True)
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    return ax, x


def _name(ax: Axes, name: str, x: float, row: float, above: bool) -> None:
    share = x / ax.get_xlim()[1]
    ax.annotate(
        style.short(name),
        (x, row),
        (0, 7 if above else -7),
        textcoords="offset points",
        ha="left" if share < 0.05 else "right" if share > 0.95 else "center",
        va="bottom" if above else "top",
        size="small",
        **style.LITERAL,
    )


def _lay_out_genome(ax: Axes, labels: Any, places: Array) -> Array:
    """Set the chromosomes end to end as named bands, and return each marker's place."""
    names = sorted(set(labels.tolist()), key=_natural)
    lengths = np.array([np.ptp(places[labels == name]) for name in names])
    margin = 0.15 * (lengths.mean() or 1.0)
    edges = np.r_[0, np.cumsum(lengths + 2 * margin)]
    x = np.empty(len(labels))
    for k, name in enumerate(names):
        on = labels == name
        x[on] = edges[k] + margin + places[on] - places[on].min()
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
