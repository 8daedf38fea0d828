"""Write seeded cases, and their optima by Clarabel on the paper's formula.

No code of gengm takes part. From the root: ``python -m tests.frozen.optima``.
"""

from pathlib import Path

import cvxpy as cp
import numpy as np
import pandas as pd
from scipy import sparse

from tests.models import plain_optimum

HERE = Path(__file__).parent
# n, p, q, and the correlation between neighbouring predictors.
SHAPES = {"tall": (40, 12, 3, 0.3), "collinear": (16, 20, 3, 0.99), "wide": (12, 30, 2, 0.6)}
MODELS = ["l1", "group", "sparse-group", "fused", "nuclear", "sign", "box", "mtp2", "diagonal"]
MODELS += ["sum-zero", "budget"]  # These two are not built in.
# mu as a share of its largest useful value, lam, eta, beta.
SETTINGS = [(0.3, 0.05, 1, 1.05), (0.12, 0, 0.1, 1), (0.15, 0.02, 0, 1), (0.05, 0.02, 0.3, 2)]


def write_case(name, seed):
    (n, p, q, rho), rng = SHAPES[name], np.random.default_rng(seed)
    correlation = rho ** np.abs(np.subtract.outer(range(p), range(p)))
    X = rng.standard_normal((n, p)) @ np.linalg.cholesky(correlation).T
    noise = rng.standard_normal((n, q + 1))
    Y = X[:, ::5] @ rng.standard_normal((len(X.T[::5]), q)) + noise[:, 1:] - 0.7 * noise[:, :-1]
    X, Y, D = X.round(3), Y.round(3), np.diff(np.eye(p), axis=0)
    L = sparse.coo_array(D.T @ D)
    np.savez(HERE / f"seeded-{name}.npz", X=X, Y=Y, L_row=L.row, L_col=L.col, L_value=L.data)
    return X, Y, L


def parts(model, A, T, mu, lam):
    """The costs and constraints of a model, beside the likelihood and the prior."""
    l1, group = cp.sum(cp.abs(T)), cp.sum(cp.norm(T, axis=0))
    off = 2 * lam * cp.sum(cp.abs(cp.upper_tri(A)))
    return {
        "l1": [off, mu * l1],
        "group": [off, mu * group],
        "sparse-group": [off, mu / 2 * (l1 + group)],
        "fused": [off, mu / 2 * (l1 + cp.sum(cp.abs(cp.diff(T, axis=1))))],
        "nuclear": [off, 5 * mu * cp.normNuc(T)],
        "sign": [off, mu * l1, T <= 0],
        "box": [off, mu * l1, cp.abs(T) <= 0.1],
        "sum-zero": [off, mu * l1, cp.sum(T, axis=1) == 0],
        "budget": [off, l1 <= 3],
        "mtp2": [mu * l1, cp.upper_tri(A) <= 0],
        "diagonal": [lam * cp.sum(cp.abs(A)), mu * l1],
    }[model]


def solved(data, model, mu, lam, eta, beta):
    """A row of a table, and the sizes of the direct links."""
    (X, Y, L), links = data, []

    def rest(A, T):
        links.append(T)
        return parts(model, A, T, mu, lam)

    optimum = round(plain_optimum(X, Y, eta, beta, L, rest), 10)
    # Clarabel may stall. Another order of the rows takes it there by another route.
    again = plain_optimum(X[::-1], Y[::-1], eta, beta, L, rest)
    assert abs(optimum - again) < 5e-8, (model, mu, optimum, again)
    return {"mu": mu, "lam": lam, "eta": eta, "beta": beta, "optimum": optimum}, abs(links[0].value)


def main():
    cases, optima, models = {name: write_case(name, k) for k, name in enumerate(SHAPES)}, [], []
    for name, (X, Y, L) in cases.items():
        for share, *rest in SETTINGS:
            mu = round(share * 2 * np.abs(Y.T @ X).max() / len(X), 3)
            row, sizes = solved((X, Y, L), "l1", mu, *rest)
            assert not ((sizes > 1e-6) & (sizes < 1e-4)).any(), "a link is neither zero nor not"
            optima.append({"case": f"seeded-{name}", **row, "links": (sizes > 1e-5).sum()})
    for model in MODELS:
        row, _ = solved(cases["tall"], model, 0.1, 0.05, 0.1, 1)
        models.append({"case": "seeded-tall", "model": model, **row})
    pd.DataFrame(optima).to_csv(HERE / "optima.csv", index=False)
    pd.DataFrame(models).to_csv(HERE / "models.csv", index=False)


if __name__ == "__main__":
    main()
