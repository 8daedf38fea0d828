"""Figures 1 to 3: the shapes of the prior, and the laws of h_a and h_b."""

from itertools import product

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from gengm._support.parallel import run_all
from gengm.plots import style
from gengm.studies.protocol import Products, Protocol, panels
from gengm.theory import GeneralizedGaussian, Truth

SHAPES = (0.5, 0.6, 0.75, 1.0, 1.5, 2.0, 4.0, np.inf)
NAMES = {0.5: "Laplace", 1.0: "Gaussian", np.inf: "uniform"}
DRAWS_PER_REPEAT = 40  # The paper has 1,000 draws here and 25 repeats elsewhere.
N, Q = 50, 3
FIGURES = {100: "figure02", 5000: "figure03"}
FACTORS = {"diagonal": 0, "full": 10}


def prior(protocol: Protocol) -> Products:
    """Figure 1: the density at d = 1 and V = 1."""
    z, curves = np.linspace(-4, 4, 801), []
    figure, (ax,) = panels(1, 1, 7, 4)
    for beta in SHAPES:
        density = np.exp(GeneralizedGaussian(1.0, beta).log_density(z))
        curves.append(pd.DataFrame({"beta": beta, "z": z, "density": density}))
        colour = "black" if beta == 1 else style.NEGATIVE if beta < 1 else style.POSITIVE
        label = f"β = {beta:g} ({NAMES[beta]})".replace("inf", "∞") if beta in NAMES else None
        ax.plot(z, density, "-" if label else ":", color=colour, label=label)
    style.canvas(ax).set(xlabel="z", ylabel="Density")
    ax.legend(frameon=False)
    return {"prior": pd.concat(curves), "figure01": figure}


def noise(protocol: Protocol) -> Products:
    """Figures 2 and 3: h_a and h_b under a diagonal and a full covariance."""
    tasks = [(*case, protocol.repeats, protocol.seed) for case in product(FIGURES, FACTORS)]
    table = pd.concat(run_all(_draw_noise, tasks, "Drawing samples", protocol.n_jobs))
    tidy = table.melt(["p", "covariance"], ["h_a", "h_b"], "quantity")
    means = tidy.groupby(["p", "covariance", "quantity"]).value.agg(
        mean="mean", standard_error="sem", draws="count"
    )
    products: Products = {
        "noise": table.assign(seed=protocol.seed),
        "noise_summary": means.reset_index().assign(seed=protocol.seed),
    }
    for p, stem in FIGURES.items():
        products[stem], axes = panels(1, 2, 9, 3.4)
        bins = np.linspace(0, tidy.value.max(), 60)
        for ax, covariance in zip(axes, FACTORS, strict=True):
            draws = table[(table.p == p) & (table.covariance == covariance)]
            for name, colour in (("h_a", style.POSITIVE), ("h_b", style.NEGATIVE)):
                ax.hist(draws[name], bins, density=True, color=colour, alpha=0.7, label=f"${name}$")
            style.canvas(ax).set(title=f"p = {p}, {covariance} covariance", ylabel="Density")
            ax.legend(frameon=False)
    return products


@threadpool_limits.wrap(1)
def _draw_noise(p: int, covariance: str, repeats: int, seed: int) -> pd.DataFrame:
    """Sample from ``Σ = D + FFᵀ``, whose variances are uniform between 1 and 3.

    Common factors carry half of each variance in the full case. The paper says only |Σ|∞ ≤ 3.
    """
    rng, k = np.random.default_rng([seed, p]), FACTORS[covariance]
    D = rng.uniform(1, 3, Q + p) / (2 if k else 1)
    F = rng.standard_normal((Q + p, k))
    F = F / np.linalg.norm(F, axis=1, keepdims=True) * np.sqrt(D)[:, None]
    # Given x, the factors have the covariance C and the mean C·weightsᵀx.
    weights = F[Q:] / D[Q:, None]
    C = np.linalg.inv(np.eye(k) + F[Q:].T @ weights)
    precision = np.linalg.inv(np.diag(D[:Q]) + F[:Q] @ C @ F[:Q].T)
    truth, rows = Truth(precision, -precision @ F[:Q] @ C @ weights.T), []
    for _ in range(DRAWS_PER_REPEAT * repeats):
        Z = rng.standard_normal((N, Q + p)) * np.sqrt(D) + rng.standard_normal((N, k)) @ F.T
        drawn = truth.noise(Z[:, Q:], Z[:, :Q])
        rows.append((p, covariance, drawn.h_a, drawn.h_b))
    return pd.DataFrame(rows, columns=["p", "covariance", "h_a", "h_b"])
