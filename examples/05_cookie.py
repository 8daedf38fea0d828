# %% [markdown]
# # Which wavelengths tell a biscuit dough's composition?
#
# The data are near-infrared spectra of doughs, with their fat, sucrose, flour and water (Osborne,
# Fearn, Miller and Douglas, 1984). Neighbouring wavelengths should act alike, and the structure
# says so. With `quick`, simulated spectra and a small search take their place.

# %%
import sys

import numpy as np
from sklearn.base import clone

import gengm

quick = "--quick" in sys.argv
if quick:
    data = gengm.datasets.make_spectra(n=39, p=40)
    X, Y, X_test, Y_test = data.X, data.Y, data.X_test, data.Y_test
    wavelengths = np.linspace(1380, 2400, 40)
    model = gengm.GenGMCV(data.structure, lams=0.01, etas=0.01, cv=3)
else:
    data = gengm.datasets.fetch_cookie()
    n, wavelengths = data.n_train, data.wavelengths
    X, Y, X_test, Y_test = data.X[:n], data.Y[:n], data.X[n:], data.Y[n:]
    model = gengm.GenGMCV(data.structure)

# %% [markdown]
# Cross-validation chooses the penalties on the training doughs. The others judge the result.

# %%
model.fit(X, Y)
print(f"μ = {model.mu_:.2g}, λ = {model.lam_:.2g}, η = {model.eta_:.2g}; gap {model.dual_gap_:.0e}")
errors = ((Y_test - model.predict(X_test)) ** 2).mean(axis=0)
print("Mean squared errors on new doughs:", errors.round(3).tolist())
print(
    "Those of the training mean:", ((Y_test - Y.mean(axis=0)) ** 2).mean(axis=0).round(3).tolist()
)

# %% [markdown]
# Prediction hardly tells a band from one of its wavelengths, so the search may leave the prior out.
# Holding η above zero draws each band whole.

# %%
smooth = clone(model).set_params(etas=0.01).fit(X, Y)
print("With η = 0.01:", ((Y_test - smooth.predict(X_test)) ** 2).mean(axis=0).round(3).tolist())
ax = gengm.plots.direct_links(smooth, wavelengths)
ax.set_xlabel("Wavelength (nm)")
ax.figure.savefig("cookie.png", bbox_inches="tight")

# %% [markdown]
# **Answer.** The bands where the links stand out predict new doughs far better than the mean does.
# Neighbouring wavelengths are nearly collinear, so read a band and not a single wavelength.

# %% [markdown]
# ## Exercises
#
# 1. Fit again with `etas=0`. How much do the test errors change, and how much does the picture?
# 2. Run `gengm.discover` on the training doughs. How wide are its runs of candidates?
