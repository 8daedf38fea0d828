"""Figures 6 to 12: the cookie and Brassica data.

As in the paper, cross-validation tunes Spr on a wide grid, and then Gm and GenGm near its choice.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.model_selection import ShuffleSplit

from gengm import datasets, plots, structures
from gengm.estimators import GenGM
from gengm.plots import style
from gengm.studies.methods import paper_methods
from gengm.studies.protocol import Products, Protocol, panels
from gengm.studies.results import Comparison, standard_error
from gengm.studies.trials import Trial

BETAS = (1.0, 1.02, 1.05, 1.08)
NEARBY = np.array([0.5, 1.0, 2.0])
TRAITS = {"flowering": "flower", "survival": "surv"}


@dataclass(frozen=True, eq=False)
class _Tuning:
    """Spr's wide grids, and the values of λ that Gm and GenGm add."""

    structure: Any
    standardize: bool | str
    mus: Any
    etas: Any
    lams: Any

    def wide(self) -> dict[str, Any]:
        return self._methods(self.mus, self.etas)

    def near_spring(self, protocol: Protocol, data: Any, cv: Any) -> Callable[[Trial], Any]:
        """Run Spr, and return the methods of each trial. Spr itself then comes from the cache."""
        spring = {"Spr": self.wide()["Spr"]}
        chosen = protocol.compare(spring, data, cv).table

        def methods(trial: Trial) -> dict[str, Any]:
            mu, eta = chosen.loc[trial.repeat, ["mu", "eta"]]
            return self._methods(mu * NEARBY, eta * NEARBY) | spring

        return methods

    def refit(self, penalties: pd.Series, beta: float, X: Any, Y: Any) -> GenGM:
        mu, lam, eta = map(float, penalties[["mu", "lam", "eta"]])
        return GenGM(mu, lam, eta, beta, self.structure, standardize=self.standardize).fit(X, Y)

    def _methods(self, mus: Any, etas: Any) -> dict[str, Any]:
        grids = {"mus": mus, "lams": self.lams, "etas": etas}
        return paper_methods(self.structure, betas=BETAS, standardize=self.standardize, **grids)


def cookie(protocol: Protocol) -> Products:
    """Figures 6 to 9: train on the first 39 doughs, and test on the other 31."""
    dough = datasets.fetch_cookie()
    train, test = np.split(np.arange(len(dough.Y)), [dough.n_train])
    data, cv = (dough.X, dough.Y), [(train, test)]
    grids = {"mus": np.logspace(-1, -4, 10), "lams": (0.0, 0.003)}
    smooth = _Tuning(dough.structure, "predictors", etas=np.logspace(-4, 1, 6), **grids)
    plain = _Tuning(None, "predictors", etas=np.logspace(-6, -2, 5), **grids)
    with_L, without_L = (tuning.near_spring(protocol, data, cv) for tuning in (smooth, plain))

    def methods(trial: Trial) -> dict[str, Any]:
        controls = {"GenGm 1.02, L = I": without_L(trial)["GenGm 1.02"]}
        return with_L(trial) | controls | {"Gm, wide grid": smooth.wide()["Gm"]}

    comparison = protocol.compare(methods, data, cv)
    # The paper draws its folds once. With 39 rows that draw can decide the order of the methods.
    wide = smooth.wide()
    tuned_alone = {
        "Spr": wide["Spr"],
        "Spr, L = I": plain.wide()["Spr"],
        "Gm, wide grid": wide["Gm"],
    }
    tuned_alone |= {label: wide[label] for label in ("Las", "GLas", "PLS", "Ridge")}
    shuffles = protocol.compare(tuned_alone, data, cv * protocol.repeats).table
    chosen = comparison.table.set_index("method").loc["GenGm 1.02"]
    model = smooth.refit(chosen, 1.02, dough.X.iloc[train], dough.Y.iloc[train])
    wavelengths = pd.Series(dough.wavelengths, name="Wavelength (nm)")
    links, (ax,) = panels(1, 1, 9, 4)
    plots.direct_links(model, wavelengths, ax)
    regression, axes = panels(1, 2, 12, 4, widths=(2, 1))
    plots.coefficients(model, wavelengths, axes[0])
    plots.residual_correlations(model, axes[1])
    return {
        **protocol.tables("cookie", {None: comparison}),
        "cookie_shuffles": shuffles.assign(seed=protocol.seed),
        "cookie_links": model.links().assign(seed=protocol.seed),
        "cookie_residuals": _residuals(model).assign(seed=protocol.seed),
        "figure06": _marginals(dough.Y - dough.Y.mean()),
        "figure07": _cookie_errors(comparison, shuffles),
        "figure08": links,
        "figure09": regression,
    }


def brassica(protocol: Protocol) -> Products:
    """Figures 10 to 12: standardise, then train on 75 random lines and test on the other 28."""
    lines = datasets.fetch_brassica()
    loci = lines.map.chromosome, lines.map.position
    X, Y = data = tuple((table - table.mean()) / table.std() for table in (lines.X, lines.Y))
    cv = list(ShuffleSplit(protocol.repeats, train_size=75, random_state=protocol.seed).split(X))
    L = structures.genetic_map(*loci, exact=False)
    tuning = _Tuning(L, False, np.geomspace(0.8, 0.1, 7), np.logspace(-4, -1, 4), (0.0, 0.1))
    nearby = tuning.near_spring(protocol, data, cv)

    def methods(trial: Trial) -> dict[str, Any]:
        return {label: method for label, method in nearby(trial).items() if label != "MRCE"}

    comparison = protocol.compare(methods, data, cv)
    chosen = comparison.table.query("method == 'GenGm 1.05'")
    fits = [
        tuning.refit(penalties, 1.05, X.iloc[train], Y.iloc[train])
        for (_, penalties), (train, _) in zip(chosen.iterrows(), cv, strict=True)
    ]
    model = tuning.refit(chosen[["mu", "lam", "eta"]].median(), 1.05, X, Y)
    errors, axes = panels(1, 2, 12, 4.8)
    comparison.plot(ax=axes[0])
    plots.residual_correlations(model, axes[1])
    genome, (ax,) = panels(1, 1, 12, 4.5)
    plots.genetic_map(model, *loci, ax)
    activity = _activity(fits, lines.map.chromosome, comparison.overlap)
    return {
        **protocol.tables("brassica", {None: comparison}),
        "brassica_chromosomes": activity.assign(seed=protocol.seed),
        "brassica_links": model.links().assign(seed=protocol.seed),
        "brassica_residuals": _residuals(model).assign(seed=protocol.seed),
        "figure10": _marginals(Y),
        "figure11": errors,
        "figure12": genome,
    }


def _activity(fits: Sequence[GenGM], chromosomes: pd.Series, overlap: float) -> pd.DataFrame:
    """Each chromosome's share of ``Σ|Ωyx|`` for each group of traits, over the repeats."""
    links = np.abs([fit.direct_links_ for fit in fits])
    responses, tables = pd.Index(fits[0].response_names_), []
    for traits, prefix in TRAITS.items():
        by_marker = links[:, responses.str.startswith(prefix)].sum(axis=1)
        totals = pd.DataFrame(by_marker.T).groupby(chromosomes).sum()
        shares = totals / totals.sum()  # NaN in a repeat with no link to these traits.
        table = pd.DataFrame(
            {
                "traits": traits,
                "share": shares.mean(axis=1),
                "standard_error": shares.apply(standard_error, axis=1, overlap=overlap),
                "repeats_with_a_link": (totals > 0).sum(axis=1),
            }
        )
        tables.append(table.sort_values("share", ascending=False, kind="stable").reset_index())
    return pd.concat(tables)


def _residuals(model: GenGM) -> pd.DataFrame:
    R, names = model.covariance_, pd.Index(model.response_names_)
    i, j = np.triu_indices(len(R))
    correlation = R[i, j] / np.sqrt(R[i, i] * R[j, j])
    columns = {"covariance": R[i, j], "correlation": correlation}
    return pd.DataFrame({"response": names[i], "other": names[j], **columns})


def _marginals(Y: pd.DataFrame) -> Figure:
    rows = Y.shape[1] // 4
    figure, axes = panels(rows, 4, 11, 2.6 * rows)
    for ax, (name, values) in zip(axes, Y.items(), strict=True):
        style.canvas(ax).hist(values, 12, color=style.POSITIVE, edgecolor="white")
        ax.set(xlabel=name, ylabel="Count")
    return figure


def _cookie_errors(comparison: Comparison, shuffles: pd.DataFrame) -> Figure:
    figure, (once, often) = panels(1, 2, 12, 4.8)
    errors = comparison.summary().query("metric == 'prediction_error'")
    once.errorbar(errors["mean"], errors.method, xerr=errors.standard_error, fmt="o")
    once.invert_yaxis()
    style.canvas(once).set(
        xlabel="Prediction error ± standard error", title="One draw of the folds"
    )
    plots.comparison(shuffles, ax=often).set_title("All draws of the folds")
    return figure
