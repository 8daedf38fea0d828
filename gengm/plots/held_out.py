"""Predicted against measured, for rows that the fit had not seen."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from gengm._support.errors import Refusal
from gengm.data.labels import Label, positions
from gengm.plots import style
from gengm.plots.estimate import as_estimate

MOST_DOTS = 2000  # More are drawn as an image, which keeps a vector file small.


def predictions(model: Any, response: Label | None = None, ax: Axes | None = None) -> Axes:
    """Draw one response's held-out predictions against its measurements, with the line of equality.

    Parameters
    ----------
    model : fitted estimator
    response : name or position, optional
        By default the first.
    ax : Axes, optional
    """
    names = tuple(as_estimate(model).responses)
    if not hasattr(model, "held_out_"):
        raise Refusal("A Solution has no held-out rows. Fit GenGM, GenGMCV or GenGMIC.")
    (i,) = positions([names[0] if response is None else response], names, len(names))
    pairs = np.array([model.held_out_.measured[:, i], model.held_out_.predicted[:, i]])
    pairs = pairs[:, ~np.isnan(pairs[0])]
    ax, crowded = style.canvas(ax, 3.6, 3.6), pairs.shape[1] > MOST_DOTS
    ax.plot(*pairs, "o", c=style.POSITIVE, ms=3.5, mew=0, alpha=0.6, rasterized=crowded)
    if pairs.size:
        ends = [pairs.min(), pairs.max()]
        ax.plot(ends, ends, c=style.GREY, lw=1, zorder=1)
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    ax.set(xlabel="Measured", ylabel="Predicted", aspect="equal")
    ax.set_title(style.short(names[i]), size="medium", **style.LITERAL)
    return ax
