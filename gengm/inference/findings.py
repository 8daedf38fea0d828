"""`discover`: the loci that pass a stated error rate, and the responses that each acts on."""

import math
import warnings
from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from gengm._support.checks import check_between, check_choice, check_size
from gengm._support.errors import Refusal
from gengm._support.threads import one_thread
from gengm._support.types import Array, Indices
from gengm.data.covariates import unit_columns, without
from gengm.data.labels import listed, quote
from gengm.inference.effects import effects_of
from gengm.inference.kinship import Kinship, look_like_genotypes, show_relatives
from gengm.inference.listing import as_table
from gengm.inference.residuals import LEAST_FREE, Responses, patterns_of, residuals_of
from gengm.inference.scan import Predictors, Scan, crowding_of
from gengm.inference.stepwise import Locus, select
from gengm.inference.study import Study, as_study, observed
from gengm.inference.support import fresh_generator
from gengm.inference.windows import nearest_neighbours
from gengm.numerics.regression import DEPENDENT

# The draws let a p-value fall this many times below the level, which makes the verdict stable.
RESOLUTION = 50
MOST_DRAWS = 10**7
# Responses that leave each other less than this share of the variance are nearly one equation.
NEARLY_FIXED = 1e-3
FEW_CANDIDATES = 20  # So many are a place, even if they are most of the predictors.


def discover(
    X: Any,
    Y: Any,
    structure: Any = None,
    covariates: Any = None,
    level: float = 0.05,
    random_state: Any = 0,
    *,
    groups: Any = None,
    kinship: Any = "auto",
) -> pd.DataFrame:
    """The loci that the data support at the error rate ``level``, and whom each acts on.

    A locus is a predictor, with those that could stand for it. It is found by its total effect on
    one response, its direct link to one, or its joint effect on all. Thresholds come from
    permutations, so the noise need not be Gaussian. On pure noise, a share ``level`` of calls find
    anything.

    Parameters
    ----------
    X : array or data frame, (n, p)
    Y : array or data frame, (n, q) or (n,)
        NaN marks a missing cell.
    structure : matrix of shape (p, p), optional
        As in `Problem`. Runs of neighbouring predictors are then tried as well as single ones.
    covariates : names or positions of columns of X, or a table with n rows
        Always adjusted for, and never tested. They may be categories.
    level : float
        The chance of any false locus, over all predictors and responses.
    random_state : int, Generator or None
        The seed of the permutations.
    groups : labels of shape (n,), optional
        Rows of one group, such as replicates of a sample, are not taken to be independent. By
        default those are the rows with the same label in a data frame's index.
    kinship : "auto", None or a matrix of shape (n, n)
        How alike the rows are by descent. By default it is estimated from ``X``, if that holds
        genotypes that show relatives. ``None`` takes the rows to be unrelated.

    Returns
    -------
    data frame
        Strongest first, a row for each direct link of a locus, or one row if it has none. Its
        ``kind`` is ``"direct"``, ``"conditional"`` (a direct link with no total effect) or
        ``"shared"`` (no direct link). The manual's page on findings explains each column.
        ``attrs["notes"]`` says what was adjusted for, and ``attrs["related"]`` whether kinship was.
    """
    return with_evidence(X, Y, structure, covariates, level, random_state, groups, kinship)[0]


def with_evidence(
    X: Any,
    Y: Any,
    structure: Any,
    covariates: Any,
    level: float,
    random_state: Any,
    groups: Any,
    kinship: Any,
) -> tuple[pd.DataFrame, pd.Series]:
    """`discover`, and each predictor's LOD score in place of the locus that it best stands for."""
    check_between(level, "level", 0, 1)
    draws = max(1000, math.ceil(RESOLUTION / level)) - 1
    check_size(draws, "permutations", MOST_DRAWS, "Use a higher level.")
    if automatic := isinstance(kinship, str):
        check_choice(kinship, "kinship, unless it is a matrix or None,", ["auto"])
    study = as_study(X, Y, structure, covariates, groups, None if automatic else kinship)
    with one_thread():
        study, tested = _testable(study)
        standard, spreads = _standardised(study.Y)
        responses = Responses.of(standard, study.fixed)
        predictors = Predictors.of(study.X, study.fixed, nearest_neighbours(study.L))
        _warn_of_hidden_links(study, responses, tested)
        if (related := _kinship(study, predictors, automatic)) is not None:
            responses = _whiten(predictors, responses, related)
        start = Scan(predictors, responses, crowding_of(predictors, responses), [])
        loci = select(start, level, draws, fresh_generator(random_state))
        sums = predictors.sums([locus.term for locus in loci])
        totals, links = effects_of(responses, sums, related) if loci else ([], [])
    leads = [locus.candidates[0] for locus in loci]
    # A unit of the lead moves a window's sum by its slope on the lead.
    slopes = np.sum(sums * predictors.sums([(j,) for j in leads]), axis=0)
    units = np.outer(spreads, slopes / predictors.lengths[leads])
    table = as_table(study, tested, loci, totals, links, units, level, structure is not None)
    notes = _notes(study, loci, responses, related)
    table.attrs = {"notes": notes, "related": related is not None}
    ratios = np.max([locus.rivals for locus in loci] or [start.evidence[:, 0]], axis=0)
    return table, pd.Series(ratios.clip(0) / (2 * math.log(10)), study.predictors)


def _standardised(Y: Array) -> tuple[Array, Array]:
    """The responses centred and at about length 1, with NaN in their gaps, and their scales."""
    missing = np.isnan(Y)
    medians = pd.DataFrame(Y).median().fillna(0).to_numpy()
    columns, lengths = unit_columns(np.where(missing, medians, Y))
    return np.where(missing, np.nan, columns), lengths


def _testable(study: Study) -> tuple[Study, Indices]:
    """The study of those responses in which something is left to test, and their positions."""
    free, patterns = np.zeros(study.Y.shape[1]), patterns_of(study.Y, study.fixed)
    for pattern in patterns:
        free[pattern.responses] = len(pattern.rows) - pattern.fixed.shape[1]
    if free.max() < LEAST_FREE:
        terms = study.fixed.shape[1] - 1
        raise Refusal(
            f"A test{f' with {terms} terms for covariates and groups' * (terms > 0)} takes "
            f"{terms + 1 + LEAST_FREE} independent rows, and there are "
            f"{max(len(pattern.rows) for pattern in patterns)}. Use more rows."
        )
    residuals = residuals_of(_standardised(study.Y)[0], patterns, study.Y[:, :0])
    usable = (free >= LEAST_FREE) & (np.nansum(residuals**2, axis=0) > DEPENDENT)
    if not usable.all():
        cause = (
            f"Nothing is left to test in response {quote(study.responses, np.flatnonzero(~usable))}"
            ". A response must vary, be observed in enough rows, and not follow exactly from the "
            "covariates."
        )
        if not usable.any():
            raise Refusal(cause)
        warnings.warn(cause, stacklevel=4)
    return observed(replace(study, Y=study.Y[:, usable])), np.flatnonzero(usable)


def _warn_of_hidden_links(study: Study, responses: Responses, tested: Indices) -> None:
    """Name responses whose loci can be found, but not told to be direct links."""
    if len(tested) == 1 or not responses.few:
        return
    seen = ~np.isnan(responses.Y)
    for pair in np.argwhere(seen.T.astype(float) @ seen < LEAST_FREE)[:1]:
        warnings.warn(
            f"Responses {quote(study.responses, tested[pair])} are hardly ever observed together, "
            "so a locus that acts on both can show no direct link to either.",
            stacklevel=4,
        )
    residuals = unit_columns(responses.given(responses.Y[:, :0]))[0]
    inflation = np.linalg.inv(residuals.T @ residuals + DEPENDENT * np.eye(len(tested))).diagonal()
    if (cramped := tested[inflation > 1 / NEARLY_FIXED]).size:
        warnings.warn(
            f"The other responses explain over {1 - NEARLY_FIXED:.1%} of "
            f"{quote(study.responses, cramped)}, so little is left for a direct link to explain. "
            "If the responses are shares of a total, leave one out.",
            stacklevel=4,
        )


def _kinship(study: Study, X: Predictors, automatic: bool) -> Kinship | None:
    """The user's kinship, or that of genotypes which show relatives."""
    free = len(study.X) - study.fixed.shape[1]
    if study.root is not None:
        return Kinship.of(without(study.fixed, study.root), free)
    # A map vouches for genotypes, but one chromosome cannot tell relatives from linkage.
    genome = look_like_genotypes(study.X) if study.map is None else len(set(study.map[0])) > 1
    if not (automatic and genome):
        return None
    return Kinship.of(X.rows.T, free) if show_relatives(study.X, study.fixed) else None


def _whiten(X: Predictors, Y: Responses, kinship: Kinship) -> Responses:
    """The responses with independent rows. ``X`` is whitened in place, at their mean share.

    Any share for ``X`` keeps the level, since only the responses are permuted.
    """
    Y = Y.related_by(kinship, X.rows)
    if Y.whitening is not None:
        kinship.whiten_in_place(X.rows, Y.whitening.shares.mean())
    return Y


def _tangled_leads(loci: list[Locus]) -> list[int]:
    """The leads that are candidates of another locus, and could do more than change places."""
    places = Counter(j for locus in loci for j in locus.candidates)
    leads = {locus.candidates[0] for locus in loci}
    replaceable = [locus.candidates[0] for locus in loci if not leads.issuperset(locus.candidates)]
    return [lead for lead in replaceable if places[lead] > 1]


def _notes(
    study: Study, loci: list[Locus], responses: Responses, kinship: Kinship | None
) -> list[str]:
    notes = list(study.notes)
    if kinship is not None:
        source = "The genotypes show related rows" if study.root is None else "Kinship was given"
        notes.append(f"{source}, and the findings allow for that.")
    widest = max(len(study.predictors) / 2, FEW_CANDIDATES)
    leads = [locus.candidates[0] for locus in loci if len(locus.candidates) > widest]
    if vague := [study.predictors[j] for j in leads]:
        notes.append(
            f"Over half of all predictors could stand for {listed(vague)}. "
            "So the data show an effect, but not where it lies."
        )
    if tangled := [study.predictors[j] for j in _tangled_leads(loci)]:
        notes.append(
            f"{listed(tangled)} could also stand for another locus. Other sets of such candidates "
            "fit about as well, and the size and sign of each effect depend on the set."
        )
    if not responses.few:
        notes.append(
            f"{len(responses.Y)} rows are too few to hold {responses.Y.shape[1] - 1} responses "
            "fixed, so only total effects were tested."
        )
    return notes
