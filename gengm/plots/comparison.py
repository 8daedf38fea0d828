"""Box plots of methods over the repeats of a comparison."""

import pandas as pd
from matplotlib.axes import Axes

from gengm._support.errors import Refusal
from gengm.plots import style


def comparison(
    table: pd.DataFrame, metric: str = "prediction_error", ax: Axes | None = None
) -> Axes:
    """Draw a box for each method, with a dot on its mean.

    Parameters
    ----------
    table : data frame
        One row for each method and repeat, with the columns ``method`` and ``metric``: the table
        of `gengm.studies.compare` or `compare_graphs`. Methods without a value are left out.
    metric : str
    ax : Axes, optional
    """
    if "method" not in table or metric not in table:
        raise Refusal(f"The table needs the columns 'method' and {metric!r}.")
    groups = table.dropna(subset=metric).groupby("method", sort=False)[metric]
    if not len(groups):
        raise Refusal(f"No method has a value of {metric!r}. Choose another metric.")
    ax = style.canvas(ax, min(2.5 + 0.5 * len(groups), 14), 4.2)
    places = list(range(len(groups)))
    ax.boxplot(
        [values for _, values in groups],
        positions=places,
        widths=0.6,
        patch_artist=True,
        boxprops={"facecolor": "#D6E8F5", "edgecolor": style.POSITIVE},
        medianprops={"color": style.POSITIVE, "linewidth": 1.6},
        flierprops={"markersize": 3, "markeredgecolor": style.GREY},
    )
    ax.plot(places, groups.mean().to_numpy(), "o", color=style.NEGATIVE, markersize=4, zorder=3)
    slant = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    style.name_ticks(ax.xaxis, [str(method) for method, _ in groups], most=len(groups), **slant)
    ax.set_ylabel(metric.replace("_", " ").capitalize(), **style.LITERAL)
    ax.grid(axis="y", color="#E8E8E8", linewidth=0.6)
    ax.set_axisbelow(True)
    return ax
