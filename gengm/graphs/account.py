"""How a table or a matrix becomes a `Sample`, for each kind of data."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import special

from gengm._support.checks import as_count
from gengm._support.errors import Refusal
from gengm._support.types import Array, Mask
from gengm.data.covariates import Covariates
from gengm.data.labels import Names, quote
from gengm.data.published import as_covariance
from gengm.data.scaling import Columns
from gengm.graphs.kinds import composition, ordinal
from gengm.graphs.observations import Observations
from gengm.graphs.sample import Sample
from gengm.numerics.linalg import correlation, scales

_FEWEST_PARTS = 4  # Three parts have as many ratios as variances, which leaves none for an edge.


def account(
    X: Any,
    covariates: Any = None,
    groups: Any = None,
    *,
    kind: str = "auto",
    nonparanormal: bool = False,
    precomputed: bool = False,
    n_samples: int | None = None,
    least: int = 2,
) -> Sample:
    """The `Sample` of what a user gives to an estimator or a test."""
    if not precomputed:
        data = Observations.of(X, covariates, groups=groups, kind=kind)
        return of_table(data, nonparanormal, least)
    refuse_what_needs_rows(covariates, groups, kind, nonparanormal)
    if n_samples is None:
        raise Refusal("A precomputed matrix needs its number of rows. Give n_samples (--rows).")
    return of_matrix(X, n_samples, least)


def of_table(data: Observations, nonparanormal: bool = False, least: int = 2) -> Sample:
    """The account of ``data``, or of their `normal_scores`. They need ``least`` free rows."""
    if (empty := np.flatnonzero(np.isnan(np.fmax.reduce(data.values)))).size:
        raise Refusal(f"X has no value in column {quote(data.names, empty)}. Drop it.")
    if data.kind == "composition":
        sample = _of_composition(data, nonparanormal, least)
    else:
        values = normal_scores(data.values) if nonparanormal else data.values
        build = _of_items if data.kind == "ordinal" else _standardised
        sample = build(replace(data, values=values), least)
    return sample.with_subjects(data.subjects)


def of_matrix(X: Any, n_samples: int | None, least: int = 2) -> Sample:
    """The account of a covariance matrix. Without ``n_samples``, it counts as no rows."""
    S, names = as_covariance(X)
    rows = 0 if n_samples is None else as_count(n_samples, "n_samples", least)
    none, mean, scale = np.zeros((0, len(S))), np.zeros(len(S)), np.sqrt(S.diagonal())
    return Sample(none, mean, none, scale, rows, names, None, latent=correlation(S))


def refuse_what_needs_rows(covariates: Any, groups: Any, kind: str, nonparanormal: bool) -> None:
    """Refuse these settings beside a precomputed matrix."""
    asked = {
        "covariates need": covariates is not None,
        "groups need": groups is not None,
        f"kind={kind!r} needs": kind not in ("auto", "continuous"),
        "nonparanormal=True needs": nonparanormal,
    }
    for what, is_given in asked.items():
        if is_given:
            raise Refusal(f"{what} the rows, not a precomputed matrix.")


def _standardised(data: Observations, least: int) -> Sample:
    """The account of the values as they are, as if the rows were independent."""
    values, missing = data.values, np.isnan(data.values)
    (rows, p), complete = values.shape, not missing.any()
    counts = np.full(p, rows) if complete else rows - missing.sum(axis=0)
    mean: Array = np.zeros(p)
    slopes: Array = np.zeros((0, p))
    used = 0
    if data.covariates.size:
        given = Covariates.of(data.covariates)
        coefficients, values = given.regress(values)
        (mean, slopes), used = given.in_units(coefficients), given.rank - 1
    if rows - used < least:
        taken = f", of which the covariates take {used}" if used else ""
        raise Refusal(f"This needs at least {least} rows, but there are {rows}{taken}.")
    if not complete:
        values = np.where(missing, np.nansum(values, axis=0) / counts, values)
    columns = Columns.of(values)
    _refuse_constants(data.names, columns.constant, is_adjusted=used > 0)
    unit = np.divide(columns.values, np.sqrt(rows), out=columns.values)
    scale = columns.scale * np.sqrt(rows / np.maximum(counts - used, 1))
    observed = None if complete else ~missing
    mean = mean + columns.mean
    return Sample(
        unit, mean, slopes, scale, rows - used, data.names, data.covariates, data.rows, observed
    )


def _of_items(data: Observations, least: int) -> Sample:
    values, series = ordinal.scores(data.values)
    sample = whole = _standardised(scored := replace(data, values=values), least)
    if data.covariates.size:
        whole = _standardised(replace(scored, covariates=data.covariates[:, :0]), least)
    latent, gain = ordinal.behind(whole.own, series, whole.counts)
    if data.covariates.size:
        # A variable's slopes on the covariates are its scores', over their first coefficient.
        fitted = data.covariates @ (sample.slopes / whole.scale / series[0])
        explained = np.cov(fitted.T, bias=True)
        most = np.sqrt(np.minimum(1, ordinal.LARGEST / scales(explained.diagonal()) ** 2))
        left = latent - explained * np.outer(most, most)
        ratios = sample.scale / whole.scale / np.sqrt(left.diagonal())
        latent, gain = correlation(left), gain * np.outer(ratios, ratios)
    scale = np.where(series[0] < 1, 1.0, sample.scale)
    return replace(sample, scale=scale, kind="ordinal", latent=np.clip(latent, -1, 1), gain=gain)


def _of_composition(data: Observations, nonparanormal: bool, least: int) -> Sample:
    if (p := data.values.shape[1]) < _FEWEST_PARTS:
        raise Refusal(
            f"A composition of {p} parts, such as shares with a constant sum, says nothing of a "
            f"graph. It needs {_FEWEST_PARTS}."
        )
    _refuse_constants(data.names, ~varies(data.values))
    values = composition.log_ratios(data.values)
    if nonparanormal:  # The scales stay, since the unknown total adds the same to every column.
        values = normal_scores(values) * np.nanstd(values, axis=0)
    sample = _standardised(replace(data, values=values), least)
    S = composition.behind(sample.own * np.outer(sample.scale, sample.scale), sample.n)
    latent = np.clip(correlation(S), -1, 1)
    return replace(sample, scale=np.sqrt(S.diagonal()), kind="composition", latent=latent)


def _refuse_constants(names: Names, constant: Mask, is_adjusted: bool = False) -> None:
    if constant.any():
        when = " once the covariates are taken out" if is_adjusted else ""
        raise Refusal(
            f"X is constant in column {quote(names, np.flatnonzero(constant))}{when}, and a "
            "constant has no partial correlations. Drop every such column."
        )


def varies(values: Array) -> Mask:
    """Which columns have two different values."""
    return np.fmax.reduce(values) > np.fmin.reduce(values)


def with_constants(data: Observations, nonparanormal: bool = False, least: int = 2) -> Sample:
    """`of_table`, in which a constant or empty column is allowed, and is unrelated to all."""
    at, p = np.flatnonzero(varies(data.values)), data.values.shape[1]
    if len(at) == p or len(at) < 2:
        return of_table(data, nonparanormal, least)
    return of_table(data.columns(at), nonparanormal, least).widened(at, data.names, p)


def group_samples(data: Observations, nonparanormal: bool, least: int) -> dict[Any, Sample]:
    """Each group by its label, standardised and freed of the covariates on its own."""
    samples = {}
    for label, rows in data.groups().items():
        try:
            samples[label] = with_constants(part := data.take(rows), nonparanormal, least)
        except Refusal as refusal:
            raise Refusal(f"In group {label!r}: {refusal}") from None
        if (flat := np.flatnonzero(~varies(part.values))).size:
            warnings.warn(
                f"Column {quote(data.names, flat)} does not vary in group {label!r}, so it has no "
                "edge there.",
                stacklevel=3,
            )
    return samples


def normal_scores(values: Array, among: Array | None = None) -> Array:
    """Each cell as ``Φ⁻¹(rank/(n + 1))``, by its rank in its column of ``among``, or of its own.

    Ties share their mean rank, and NaN stays NaN.
    """
    shares = np.empty(values.shape[::-1])
    for j, known in enumerate(np.sort((values if among is None else among).T)):
        below, up_to = (known.searchsorted(values[:, j], side) for side in ("left", "right"))
        shares[j] = (below + up_to + 1) / (2 * known.searchsorted(np.nan) + 2)
    return special.ndtri(np.where(np.isnan(values), np.nan, shares.T))
