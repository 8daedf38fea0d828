"""Which wavelengths tell a biscuit dough's composition? ``--quick`` uses simulated spectra."""

import sys

import gengm

if "--quick" in sys.argv:
    data = gengm.datasets.make_spectra(n=39, p=40)
    X, Y, X_test, Y_test, wavelengths = data.X, data.Y, data.X_test, data.Y_test, range(40)
    model = gengm.GenGMCV(data.structure, lams=0.01, etas=0.01, cv=3)
else:
    data = gengm.datasets.fetch_cookie()
    n, wavelengths = data.n_train, data.wavelengths
    X, Y, X_test, Y_test = data.X[:n], data.Y[:n], data.X[n:], data.Y[n:]
    model = gengm.GenGMCV(data.structure)

model.fit(X, Y)
print(f"μ = {model.mu_:.2g}, λ = {model.lam_:.2g}, η = {model.eta_:.2g}; gap {model.dual_gap_:.0e}")
errors = ((Y_test - model.predict(X_test)) ** 2).mean(axis=0)
print("Mean squared errors on new doughs:", errors.round(3).tolist())
print(model.links().head(8))
ax = gengm.plots.direct_links(model, wavelengths)
ax.set_xlabel("Wavelength (nm)")
ax.figure.savefig("cookie.png", bbox_inches="tight")
