"""Links along an ordered axis, such as wavelengths, or by their own strength."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from gengm._support.checks import as_count
from gengm._support.types import Array
from gengm.data.arrays import as_matrix
from gengm.plots import style
from gengm.plots.estimate import Estimate, as_estimate


def direct_links(result: Any, positions: Any = None, ax: Axes | None = None) -> Axes:
    """Draw Ωyx along the predictors: a line for each response, with a dot on each link.

    Parameters
    ----------
    result : Solution or fitted estimator
    positions : array of shape (p,), optional
        Where each predictor lies, such as its wavelength. A series is matched by its index,
        and lends the axis its name. By default the predictors are evenly spaced and named.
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


def _profiles(
    estimate: Estimate, values: Array, label: str, positions: Any, ax: Axes | None
) -> Axes:
    q, p = values.shape
    x = np.arange(p) if positions is None else estimate.per_predictor(positions, "positions")
    x = as_matrix(x, "positions").ravel()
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
