"""Write joint.npz: tight fits by GGLasso 0.3.1, nilearn 0.14.1 and regain 0.4.1 to data.csv."""

from pathlib import Path

import numpy as np
from gglasso.solver.admm_solver import ADMM_MGL
from gglasso.solver.single_admm_solver import ADMM_SGL
from nilearn.connectome import GroupSparseCovariance
from regain import covariance as regain

HERE = Path(__file__).parent
X = np.loadtxt(HERE / "data.csv", delimiter=",", skiprows=1)[:, :6]
X /= X.std(axis=0)
PERIOD = np.searchsorted([len(X) // 4, 3 * len(X) // 5], np.arange(len(X)), "right")
GROUPS = [X[k == PERIOD] for k in range(3)]
S = np.array([np.cov(rows.T, bias=True) for rows in GROUPS])
TIGHT = {"tol": 1e-11, "rtol": 1e-11, "max_iter": 100_000}
START = np.array(3 * [np.eye(6)])

fits = {"sgl": ADMM_SGL(S[0], 0.1, START[0], **TIGHT)[0]["Theta"]}
latent = ADMM_SGL(S[0], 0.1, START[0], latent=True, mu1=0.15, **TIGHT)[0]
fits["sgl latent"] = latent["Theta"], latent["L"]
for reg in "GGL", "FGL":
    fits[reg] = ADMM_MGL(S, 0.1, 0.05, reg, START, n_samples=2, **TIGHT)[0]["Theta"]
latent = ADMM_MGL(S, 0.1, 0.05, "GGL", START, latent=True, mu1=0.2, **TIGHT)[0]
fits["GGL latent"] = latent["Theta"], latent["L"]
fits["nilearn"] = GroupSparseCovariance(0.05, tol=1e-12, max_iter=1000).fit(GROUPS).precisions_.T
fits["regain"] = regain.GraphicalLasso(0.1, **TIGHT).fit(X).precision_
latent = regain.LatentGraphicalLasso(0.1, 0.15, **TIGHT).fit(X)
fits["regain latent"] = latent.precision_, latent.latent_
for psi in "laplacian", "l1", "l2":
    model = regain.TimeGraphicalLasso(1.0, 2.0, psi=psi, **TIGHT)
    fits[f"regain {psi}"] = model.fit(X, PERIOD).precision_
np.savez_compressed(HERE / "joint.npz", **fits)
