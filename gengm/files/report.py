"""``report.html``: one page that needs no other file and runs no script."""

import warnings
from base64 import b64encode
from collections.abc import Iterator
from importlib.resources import files
from typing import Any

from jinja2 import Environment, StrictUndefined
from matplotlib.axes import Axes

from gengm import plots
from gengm.files.output import as_picture
from gengm.files.structure import Structure

MOST_LINKS = 25
# With no structure and no more predictors than this, the order of the columns means nothing.
FEW_PREDICTORS = 40


def report(
    model: Any, saved: dict[str, Any], structure: Structure, source: str, notes: list[str]
) -> bytes:
    """The page for a fitted ``model``. ``saved`` is the content of its ``model.json``."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # The browser supplies the fonts.
        figures = [
            (title, caption, b64encode(as_picture(ax, "svg")).decode())
            for title, caption, ax in _figures(model, structure)
        ]
    links, results = model.links(), getattr(model, "results_", None)
    template = files(__package__).joinpath("report.html").read_text("utf-8")
    pages = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    pages.filters["figure"] = lambda value, form=".3g": format(value, form).replace("-", "−")
    page = pages.from_string(template).render(
        saved,
        source=source,
        notes=notes,
        figures=figures,
        n_links=len(links),
        links=links.head(MOST_LINKS).to_dict("records"),
        search=None if results is None else _search(model),
    )
    return page.encode()


def _search(model: Any) -> dict[str, Any]:
    best = model.results_.loc[model.best_index_]
    return {
        "folds": model.cv,
        "settings": int(model.results_.score.notna().sum()),
        "score": best.score,
        "standard_error": best.standard_error,
        "largest_gap": model.results_.gap[model.results_.score.notna()].max(),
    }


def _figures(model: Any, structure: Structure) -> Iterator[tuple[str, str, Axes]]:
    ordered = structure.matrix is not None or model.n_features_in_ > FEW_PREDICTORS
    if structure.map is not None:
        yield (
            "Links on the map",
            "Each dot joins a marker to a response directly. Ticks at the foot mark the markers.",
            plots.genetic_map(model, *structure.map),
        )
    elif ordered:
        yield (
            "Direct links",
            "Ωyx is zero unless a predictor acts on a response directly, and not only through "
            "the other responses. Its sign is opposite to that of the effect.",
            plots.direct_links(model),
        )
    else:
        yield (
            "Direct links",
            "Each predictor's correlation with a response that it acts on directly, given the "
            "other responses and the other predictors that act on it.",
            plots.strongest_links(model),
        )
    if ordered:
        yield (
            "Regression coefficients",
            "The change in each response for one unit of a predictor. Dots mark direct links.",
            plots.coefficients(model),
        )
    yield (
        "Network",
        "Wider lines are stronger. Arcs join responses that stay dependent given all the rest.",
        plots.network(model),
    )
    if len(model.precision_) > 1:
        yield (
            "Residual correlations",
            "How the responses vary together once the predictors are accounted for.",
            plots.residual_correlations(model),
        )
    if hasattr(model, "results_"):
        yield (
            "Choice of penalties",
            "The error on held-out rows; lower is better. The star marks the choice.",
            plots.selection(model),
        )
