"""What a table's numbers may mean other than they seem, and would then give a wrong graph."""

import math
from typing import Any

import numpy as np
from scipy import stats

from gengm._support.errors import Refusal
from gengm._support.types import Array
from gengm.data.codes import far_values, is_typical
from gengm.data.covariates import Covariates, unit_columns
from gengm.data.labels import Names, quote
from gengm.numerics.linalg import cholesky, eigen, scales
from gengm.numerics.regression import DEPENDENT
from gengm.solvers.columns.components import components, pairs

AS_THEY_ARE = "say kind='continuous' (--kind continuous)"
AS_A_COMPOSITION = "say kind='composition' (--kind composition)"
_STEADY = 0.1  # Rounding leaves a constant sum this share of the spread of independent parts' sum.
_ROUNDED = 2e-3  # It leaves an exact relation of standardised columns at most this variance,
_APART = 50  # and every other combination has so many times as much.
_MOST_DECIMALS, _SINGLE = 7, 1e-6  # With more decimals, a table may still hold single precision.
_INVOLVED = 0.01  # A column's least share in such a relation, beside the largest.
_MOST_RELATED = 3000  # Columns that are searched for relations.
_SPARE_ROWS = 10  # With fewer rows than this beyond the columns, some relation holds by chance.
_LARGEST_ANSWER = 12  # Whole numbers up to here are answers on a scale, and not counts.
_SKEWED = 0.7  # Counts are, and marks on a line are not.
_OFTEN = 5  # A far value that stands fewer times may be a tie by chance.
_FOLLOWS = 0.1  # The median correlation with the row's total that makes edges of its own.
_FAR_BETTER = 0.05  # The share of the variance that a category explains beyond a straight line.


def recognised(values: Array, kind: str) -> str:
    """What ``kind`` stands for. ``"auto"`` is a composition if the complete rows have one sum."""
    if kind != "auto":
        return kind
    rows = _complete(values)
    if min(rows.shape) < 3:
        return "continuous"
    is_closed = rows.sum(axis=1).std() < _STEADY * math.sqrt(rows.var(axis=0).sum())
    return "composition" if is_closed else "continuous"


def ask_about_codes(values: Array, names: Names, kind: str) -> None:
    """Refuse a far value that repeats, unless it is an ordinary one in most other columns.

    Counts have far values by nature, so among those only a negative one is in doubt.
    """
    for code, columns in far_values(values).items():
        times = np.sum(values[:, columns] == code)
        is_suspect = code < 0 if kind == "composition" else is_typical(code) or times >= _OFTEN
        if_real = AS_THEY_ARE if kind == "continuous" else "recode it to lie next to them"
        if is_suspect and 2 * len(columns) > (values == code).any(axis=0).sum():
            raise Refusal(
                f"The value {code:g} stands {times} times in column "
                f"{quote(names, columns)}, far from all other values. If it means that a value is "
                f"missing, make it NaN (--missing={code:g}). If it is real, {if_real}."
            )


def ask_about_totals(values: Array, names: Names) -> None:
    """Refuse columns of which one is a sum of others. Mere copies of a column may stay."""
    rows = _complete(values)
    if not 3 <= values.shape[1] <= min(len(rows) - _SPARE_ROWS, _MOST_RELATED):
        return
    unit, lengths = unit_columns(rows)
    R = unit.T @ unit + np.diag(lengths == 0)
    if cholesky(R - _ROUNDED * np.eye(len(R))) is not None:
        return
    variances, axes = eigen(R)
    variances = np.maximum(variances, DEPENDENT)
    is_last = (variances[:-1] < _ROUNDED) & (variances[1:] > _APART * variances[:-1])
    is_last &= (variances <= 3 * _rounding(rows, lengths) @ axes**2)[:-1]
    # Spectra fade without such a step, or else lie in a few dimensions, and a total needs items.
    counts = [k for k in np.flatnonzero(is_last) + 1 if 2 * k < len(R)]
    if not counts:
        return
    related = axes[:, : counts[-1]] @ axes[:, : counts[-1]].T
    labels = components(*pairs(np.abs(related) > _INVOLVED * related.max()), len(R))
    for label in np.flatnonzero(np.bincount(labels) > 2):
        members = np.flatnonzero(labels == label)
        if len(members) - related.diagonal()[members].sum() < 1.5:  # Their rank is 1: copies.
            continue
        total = members[related.diagonal()[members].argmax()]
        raise Refusal(
            f"Column {quote(names, [total])} is a sum or other exact combination of "
            f"{quote(names, members[members != total])}, so all of them would seem joined. Drop "
            f"one, such as a total (--ignore). To fit them all the same, {AS_THEY_ARE}."
        )


def _rounding(rows: Array, lengths: Array) -> Array:
    """The share of each column's variance that its last printed digit may have added."""
    steps = 10.0 ** -np.arange(_MOST_DECIMALS)
    is_kept = [
        (rows[:50].round(decimals) == rows[:50]).all(axis=0) for decimals in range(len(steps))
    ]
    units = np.select(is_kept, steps, _SINGLE * np.abs(rows).max(axis=0))
    return len(rows) * (units / scales(lengths**2)) ** 2 / 12 + DEPENDENT


def ask_about_counts(values: Array) -> None:
    """Refuse counts that rise and fall with the total of their row."""
    rows = _complete(values)
    n, p = rows.shape
    if p < 4 or n < 5 or rows.min() < 0 or rows.max() <= _LARGEST_ANSWER or (rows % 1).any():
        return
    skewness = np.sqrt(n) * (unit_columns(rows)[0] ** 3).sum(axis=0)
    is_overdispersed = np.median(rows.var(axis=0) - rows.mean(axis=0)) > 0
    if np.median(skewness) < _SKEWED or not is_overdispersed:
        return
    logs = np.log1p(rows)
    own, others = unit_columns(logs)[0], unit_columns(logs.sum(axis=1, keepdims=True) - logs)[0]
    follow = np.einsum("ij,ij->j", own, others)
    is_clear = follow.mean() > 4 * math.sqrt(2 / (n * p))
    if is_clear and np.median(follow) > _FOLLOWS:
        raise Refusal(
            "These counts rise and fall with the total of their row, which would join unrelated "
            "columns. If that total means nothing, as the depth of sequencing does, "
            f"{AS_A_COMPOSITION}. If it is part of what you study, {AS_THEY_ARE}."
        )


def ask_about_numbered(values: Array, covariates: Array, names: list[Any]) -> None:
    """Refuse a covariate of few whole numbers that fits far better as a category."""
    n, given = len(values), Covariates.of(covariates)
    for name, covariate in zip(names, covariates.T, strict=True):
        levels, codes = np.unique(covariate, return_inverse=True)
        if not 2 < len(levels) <= n / 2 or (levels % 1).any():
            continue
        residuals = unit_columns(np.nan_to_num(given.regress(values)[1]))[0]
        totals = np.zeros((len(levels), values.shape[1]))
        np.add.at(totals, codes, residuals)
        explained = np.mean((totals**2).T @ (1 / np.bincount(codes)))
        added, free = len(levels) - 2, n - given.rank
        # The columns may all move as one, so their mean is held to the test of a single column.
        by_chance = stats.beta.isf(0.01, added / 2, (free - added) / 2)
        if explained > max(by_chance, added / free + _FAR_BETTER):
            raise Refusal(
                f"Covariate {name!r} has {len(levels)} whole numbers, and fits far better as a "
                "category than as a straight line. If it numbers batches or subjects, give it a "
                f"categorical dtype (--categories {name}). To keep the line, {AS_THEY_ARE}."
            )


def _complete(values: Array) -> Array:
    has_gap = np.isnan(values.sum(axis=1))
    return values[~has_gap] if has_gap.any() else values
