"""The look that the plots share, and labels that show a user's names as they are."""

from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis, XAxis
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.ticker import LogLocator, NullFormatter

# Okabe and Ito's colours, which stay apart for colour-blind readers, with wine for their yellow.
PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#882255", "#222222")
POSITIVE, NEGATIVE, GREY = PALETTE[0], PALETTE[1], "#999999"
SIGNED = LinearSegmentedColormap.from_list("signed", [NEGATIVE, "#F7F7F7", POSITIVE])

# Matplotlib would otherwise read a name such as "cost$net$" as mathematics.
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}
MOST_CHARACTERS = 36
MOST_KEYS = 14
MOST_TICKS = 40
LEVELS = {
    "mu": "Penalty on the links, μ",
    "eta": "Weight of the structure, η",
    "lam": "Penalty on the precision, λ",
}


def canvas(ax: Axes | None, width: float = 8.0, height: float = 3.8) -> Axes:
    """``ax``, or the axes of a new figure of this size in inches, without the top and right."""
    if ax is None:
        ax = plt.subplots(figsize=(width, height), layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def colours(count: int) -> list[Any]:
    """A different colour for each of ``count`` series."""
    if count <= len(PALETTE):
        return list(PALETTE[:count])
    return list(plt.colormaps["turbo"](np.linspace(0.05, 0.95, count)))


def level_axis(ax: Axes, levels: Any, name: str) -> None:
    """A logarithmic axis for the values of a parameter, which may include zero."""
    if levels.min() > 0:
        logarithmic(ax.xaxis, levels)
    else:
        ax.set_xscale("symlog", linthresh=levels[levels > 0].min(initial=1.0), linscale=0.3)
    ax.set_xlabel(LEVELS[name])


def logarithmic(axis: Axis, levels: Any) -> None:
    """Give ``axis`` a logarithmic scale, with a few plain numbers among the positive ``levels``."""
    set_scale = axis.axes.set_xscale if isinstance(axis, XAxis) else axis.axes.set_yscale
    set_scale("log")
    if levels.max() < 1000 * levels.min():
        axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axis.set(major_formatter="{x:g}", minor_formatter=NullFormatter())


def short(name: str) -> str:
    """``name`` without its middle, if it would crowd out the plot, and on one line."""
    name = "".join(letter if letter.isprintable() else " " for letter in name)
    half = MOST_CHARACTERS // 2
    return name if len(name) <= MOST_CHARACTERS else f"{name[: half - 1]}…{name[-half:]}"


def inches(names: Sequence[str]) -> float:
    """About how much room the longest of ``names`` takes."""
    return 0.075 * min(max(map(len, names), default=0), MOST_CHARACTERS)


def name_ticks(
    axis: Any, names: Sequence[str], places: Any = None, most: int = MOST_TICKS, **text: Any
) -> None:
    """Write at most ``most`` evenly spaced ``names`` at their ``places``, by default 0, 1, …"""
    places = np.arange(len(names)) if places is None else places
    step = max(1, -(-len(names) // most))
    axis.set_ticks(places[::step], [short(name) for name in names[::step]], **LITERAL, **text)


def legend(ax: Axes, handles: Sequence[Any], names: Sequence[str], above: bool = False) -> None:
    """A legend to the right of the plot, or ``above`` it."""
    title = f"First {MOST_KEYS} of {len(names)}" if len(names) > MOST_KEYS else None
    place: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1)}
    if above:
        columns = 80 // (8 + max(len(short(name)) for name in names))
        place = {"loc": "lower left", "bbox_to_anchor": (0, 1), "ncols": columns}
    # The names go in afterwards, since a legend drops those that start with an underscore.
    keys, blank = handles[:MOST_KEYS], ["·"] * len(names[:MOST_KEYS])
    box = ax.legend(keys, blank, title=title, frameon=False, fontsize="small", **place)
    for text, name in zip(box.get_texts(), names, strict=False):
        text.set(text=short(name), **LITERAL)


def say_if_empty(ax: Axes, links: Any) -> None:
    """Explain a plot that has no link to show."""
    if not np.any(links):
        ax.text(0.5, 0.65, "No direct links", color="#666666", ha="center", transform=ax.transAxes)
