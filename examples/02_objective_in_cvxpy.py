"""What is being minimised? The objective written by hand in CVXPY, beside gengm's terms."""

import cvxpy as cp
import numpy as np

import gengm

data = gengm.datasets.make_runs(n=20, p=12, q=2)
X, Y, mu, lam, eta, beta = data.X, data.Y, 0.5, 0.05, 1.0, 1.05

A = cp.Variable((2, 2), symmetric=True)  # Ωyy
T = cp.Variable((2, 12))  # Ωyx
by_hand = {
    "log_det": -cp.log_det(A),
    "fit": cp.matrix_frac((A @ Y.T + T @ X.T) / np.sqrt(len(X)), A),
    "structure": eta * cp.power(cp.matrix_frac(cp.diff(T, axis=1), A), beta, approx=False),
    "precision_l1": 2 * lam * cp.abs(A[0, 1]),
    "links_l1": mu * cp.sum(cp.abs(T)),
}
cp.Problem(cp.Minimize(sum(by_hand.values()))).solve(cp.CLARABEL)

problem = gengm.Problem(X, Y, mu, lam, eta, beta, data.structure)
model = gengm.conic.formulate(problem)
solution = model.solve()

print(f"{'term':14}{'by hand':>10}{'gengm':>10}")
for name, term in model.terms.items():
    print(f"{name:14}{by_hand[name].value:10.4f}{term.value:10.4f}")
print(solution)
print("The program by hand:", gengm.verify(problem, A.value, T.value))
