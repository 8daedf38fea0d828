"""What does a duality gap prove, that "the iterates stopped moving" does not?"""

import warnings

import gengm

data = gengm.datasets.make_spectra(n=39, p=60)
problem = gengm.Problem(data.X, data.Y, lam=0.01, eta=0.01, structure=data.structure)
problem = problem.replace(mu=0.001 * problem.mu_max)

best = gengm.solve(problem, tol=1e-9)
print(f"The optimum is proved to lie in [{best.lower_bound:.10f}, {best.objective:.10f}].\n")

print("The paper's algorithm on the same collinear spectra, stopped by the paper's rule:")
for epsilon in (0.1, 0.03):
    with warnings.catch_warnings(action="ignore", category=gengm.ConvergenceWarning):
        early = gengm.solve(problem, "owlqn", iterate_tol=epsilon)
    excess = early.objective - best.objective
    print(
        f"  moves below {epsilon:.0%}: {early.n_links} links where the optimum has {best.n_links},"
        f" excess {excess:.3f}, gap {early.gap:.3f}"
    )
print("Small moves can mean a narrow valley. The gap bounds the excess without knowing it.")

gengm.plots.convergence([best, early]).figure.savefig("gap.png", bbox_inches="tight")
