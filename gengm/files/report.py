"""The ``report.html`` of a regression."""

import warnings
from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import itemgetter
from os import PathLike
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from gengm import plots, structures
from gengm._support.checks import check_between
from gengm._support.errors import Refusal
from gengm._support.filters import filtered
from gengm.data.labels import align_columns, as_frame, check_rows, is_frame, listed, row_labels
from gengm.estimators.base import GenGMBase
from gengm.estimators.observations import as_responses
from gengm.files.model import describe
from gengm.files.output import as_pictures
from gengm.files.pages import page
from gengm.inference.findings import with_evidence
from gengm.inference.listing import KINDS
from gengm.inference.tails import far_from_gaussian
from gengm.plots.estimate import Estimate, as_estimate
from gengm.plots.genome import evidence

MOST_LINKS = 15
MOST_NAMED = 12
MOST_PANELS = 12
MOST_IN_NETWORK = 30
# With no structure and no more predictors than this, the order of the columns means nothing.
FEW_PREDICTORS = 40

Figure = tuple[str, str, Axes]


def write_report(
    model: GenGMBase,
    X: Any,
    Y: Any,
    path: str | PathLike[str],
    *,
    level: float = 0.05,
    groups: Any = None,
    kinship: Any = "auto",
    random_state: Any = 0,
    title: str = "Direct links",
    structure: str | None = None,
    notes: Sequence[str] = (),
) -> pd.DataFrame | None:
    """Write a web page on what was found, how well ``model`` predicts, and its fitted links.

    Parameters
    ----------
    model : fitted GenGM, GenGMCV or GenGMIC
    X, Y : arrays or data frames
        The rows that it was fitted on.
    path : str or path
    level, groups, kinship, random_state
        As in `discover`, which also gets the model's structure and covariates.
    title, structure : str
        The heading, and a description of L.
    notes : sequence of str
        Shown as a list.

    Returns
    -------
    data frame or None
        The findings, or ``None`` if these data cannot be tested. A warning then says why.
    """
    saved, estimate = describe(model, structure), as_estimate(model)
    check_between(level, "level", 0, 1)
    X, Y, residuals = _named(model, saved, X, Y, groups)
    found, lods, cautions = None, None, []
    with filtered() as heard:
        try:
            arguments = model.structure, saved["covariates"], level, random_state
            found, lods = with_evidence(X, Y, *arguments, groups, kinship)
        except Refusal as refusal:
            cautions.append(str(refusal))
    cautions += [*heard, *_of_skew(residuals)]
    for caution in cautions:
        warnings.warn(caution, stacklevel=2)
    links, errors = model.links(), held_out_errors(model)
    linked = links.predictor.nunique()
    sections = {
        "found": () if found is None else _of_findings(model, found, lods, estimate),
        "predicted": _of_predictions(model, estimate) if len(links) and errors is not None else (),
        "links": _of_links(model, estimate) if len(links) else (),
        "responses": _of_responses(model),
        "fit": _of_search(model) if len(links) else (),
    }
    with filtered(message="Glyph"):  # The browser supplies the fonts.
        figures = {
            name: [(head, text, *as_pictures(ax, "svg")) for head, text, ax in of]
            for name, of in sections.items()
        }
    values = {
        "title": title,
        "most": MOST_NAMED,
        "notes": notes,
        "level": level,
        "cautions": cautions,
        "figures": figures,
        "mapped": estimate.map is not None,
        "findings": None if found is None else _findings(found, estimate),
        "adjustments": () if found is None else found.attrs["notes"],
        "related": found is not None and found.attrs["related"],
        "errors": None if errors is None else errors.to_dict("records"),
        "n_predictors": len(estimate.predictors),
        "n_links": len(links),
        "n_linked": linked,
        "is_dense": linked > max(len(estimate.predictors) / 2, FEW_PREDICTORS),
        "links": _links(model, links.head(MOST_LINKS), saved, estimate),
        "effects": _effects(model, saved),
        "search": _search(model),
    }
    Path(path).write_bytes(page("fit.html", saved | values))
    return found


def held_out_errors(model: GenGMBase) -> pd.DataFrame | None:
    """Each response's ``error`` beside its ``baseline``, or ``None`` if no fold can be fitted."""
    try:
        held_out = model.held_out_
    except Refusal:
        return None
    table = pd.DataFrame({"error": held_out.error, "baseline": held_out.baseline_error})
    explained = 1 - (table.error / table.baseline) ** 2
    rows = [len(set(held_out.rows[~np.isnan(column)])) for column in held_out.measured.T]
    return table.assign(
        response=as_estimate(model).responses, rows=rows, explained=explained.fillna(0)
    )


def _named(
    model: GenGMBase, saved: dict[str, Any], X: Any, Y: Any, groups: Any
) -> tuple[Any, pd.DataFrame, pd.DataFrame]:
    """The tables and the residuals in the model's order, and under the names that the page uses."""
    check_rows(X=X, Y=Y, groups=groups)
    attrs = getattr(X, "attrs", {})
    X, Y = align_columns(X, "X", model.coding_.names), align_columns(Y, "Y", model.response_names_)
    model.log_likelihood(X, Y)  # It refuses tables that do not suit the model.
    predicted = model.predict(X)
    if model.coding_.names is None or not is_frame(X):
        X = pd.DataFrame(as_frame(X).to_dict(as_series=False) if is_frame(X) else X)
        X = X.set_axis(saved["columns"], axis=1)
    if attrs:
        X.attrs = attrs
    Y = pd.DataFrame(as_responses(Y), row_labels(X), saved["responses"])
    return X, Y, Y - np.reshape(predicted, Y.shape)


def _of_skew(residuals: pd.DataFrame) -> Iterator[str]:
    skewed = [
        name
        for name, left in residuals.items()
        if abs(left.skew()) > 1
        and far_from_gaussian((left.dropna() / left.std()).to_numpy()[:, None])
    ]
    if skewed:
        yield (
            f"The residuals of {listed(skewed)} are strongly skewed, which can hide links and "
            "misplace intervals. Look for outliers, or try a transform such as the logarithm."
        )


def _findings(found: pd.DataFrame, estimate: Estimate) -> list[list[dict[str, Any]]]:
    """The rows of each locus."""
    rows = found.to_dict("records")
    for row in rows:
        others = [name for name in row["candidates"] if name != row["predictor"]]
        row.update(others=others, words=KINDS[row["kind"]])
        near = np.isin(estimate.predictors, row["candidates"])
        row["ends"] = np.array(estimate.predictors)[near][[0, -1]]
        if estimate.map is not None:
            near = estimate.map[1][near & (estimate.map[0] == row["chromosome"])]
            row.update(first=near.min(), last=near.max())
    return [list(locus) for _, locus in groupby(rows, itemgetter("predictor", "candidates"))]


def _links(
    model: GenGMBase, links: pd.DataFrame, saved: dict[str, Any], estimate: Estimate
) -> list[dict[str, Any]]:
    rows = links.to_dict("records")
    for row in rows:
        if model.predictor_names_ is None:
            row["predictor"] = saved["predictors"][row["predictor"]]
        if model.response_names_ is None:
            row["response"] = saved["responses"][row["response"]]
        if estimate.map is not None:
            j = estimate.predictors.index(row["predictor"])
            row.update(chromosome=estimate.map[0][j], position=estimate.map[1][j])
    return rows


def _effects(model: GenGMBase, saved: dict[str, Any]) -> list[tuple[str, Any]]:
    """Each covariate's coefficients."""
    columns = np.transpose(saved["coefficients"])
    return [(saved["predictors"][j], columns[j]) for j in np.flatnonzero(model.coding_.free)]


def _search(model: Any) -> dict[str, Any] | None:
    if not hasattr(model, "results_") or len(model.results_) == 1:
        return None
    tried = model.results_[model.results_.score.notna()]
    by = model.criterion.upper() if hasattr(model, "criterion") else "cross-validation"
    return {"by": by, "settings": len(tried), "largest_gap": tried.gap.max()}


def _of_findings(
    model: GenGMBase, found: pd.DataFrame, lods: pd.Series, estimate: Estimate
) -> Iterator[Figure]:
    if model.structure is not None or len(estimate.predictors) > FEW_PREDICTORS:
        yield (
            "The evidence for each predictor",
            "The higher the line, the better a predictor explains the responses in place of a "
            "locus that was found. The dots are the candidates, and the leads are named."
            if len(found)
            else "The higher the line, the better a predictor explains the responses. None passes.",
            evidence(lods, found, estimate.map),
        )
    if len(found) and estimate.map is not None:
        markers = structures.genetic_map(*estimate.map, markers=estimate.predictors)
        yield (
            "Findings on the map",
            "A mark is a lead marker, and its bar spans the candidates. Blue is a positive effect "
            "and orange a negative one. Ticks at the foot mark the markers.",
            plots.findings(found, markers),
        )


def _of_predictions(model: GenGMBase, estimate: Estimate) -> Iterator[Figure]:
    names = estimate.responses[:MOST_PANELS]
    across = 3 if len(names) in (5, 6, 9) else min(len(names), 4)
    down, side = -(-len(names) // across), 3.4 if across < 3 else 2.5
    figure = plt.figure(figsize=(side * across, side * down + 0.2), layout="constrained")
    for k, name in enumerate(names, 1):
        ax = plots.predictions(model, name, figure.add_subplot(down, across, k))
        ax.set(
            xlabel="Measured" * (k > len(names) - across),
            ylabel="Predicted" * ((k - 1) % across == 0),
        )
    yield (
        "Predicted against measured",
        "Each row is predicted by a fit that left it out. A perfect prediction lies on the line."
        + f" These are the first {MOST_PANELS} responses." * (len(estimate.responses) > len(names)),
        ax,
    )


def _of_links(model: GenGMBase, estimate: Estimate) -> Iterator[Figure]:
    if estimate.map is not None:
        yield (
            "Links on the map",
            "Each dot is a fitted link, and each response's strongest is named.",
            plots.genetic_map(model),
        )
    elif model.structure is not None or len(estimate.predictors) > FEW_PREDICTORS:
        if len(estimate.responses) > 1:  # With one, this is the next plot upside down.
            yield (
                "Direct links",
                "Ωyx is zero unless a predictor acts on a response directly, and not only through "
                "the other responses. Its sign is opposite to that of the effect.",
                plots.direct_links(model),
            )
        yield (
            "Regression coefficients",
            "The change in each response for one unit of a predictor. Dots mark direct links.",
            plots.coefficients(model),
        )
    elif np.count_nonzero(estimate.direct_links) > 1:
        yield (
            "Direct links",
            "Each predictor's correlation with a response that it acts on directly, given the "
            "other responses and the other predictors that act on it.",
            plots.strongest_links(model),
        )
    if len(estimate.responses) > 1 and estimate.direct_links.any(axis=0).sum() <= MOST_IN_NETWORK:
        yield (
            "Network",
            "Wider lines are stronger. Arcs join responses that stay dependent given all the rest.",
            plots.network(model, most=MOST_IN_NETWORK),
        )


def _of_responses(model: GenGMBase) -> Iterator[Figure]:
    if np.triu(model.precision_, 1).any():
        yield (
            "Residual correlations",
            "How the responses vary together once the predictors are accounted for.",
            plots.residual_correlations(model),
        )


def _of_search(model: GenGMBase) -> Iterator[Figure]:
    if (search := _search(model)) is not None:
        yield (
            "Choice of penalties",
            f"The score by {search['by']}; lower is better. The star marks the choice.",
            plots.selection(model),
        )
