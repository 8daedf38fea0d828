# %% [markdown]
# # Does my solver solve the problem that I think it does?
#
# Here is a graphical lasso in a dozen lines, by the alternating direction method of multipliers. It
# gives sparse, plausible graphs, and it has two faults that are common in published code.

# %%
import numpy as np

import gengm


def lasso(S, alpha, rounds=300):
    sparse, dual = np.eye(len(S)), np.zeros(S.shape)
    for _ in range(rounds):
        values, vectors = np.linalg.eigh(sparse - dual - S)
        smooth = vectors * (values + np.sqrt(values**2 + 4)) / 2 @ vectors.T
        dual = (pulled := smooth + dual).clip(-alpha, alpha)
        sparse = pulled - dual
    return sparse


# %% [markdown]
# We first give it one easy problem. `verify` needs only its answer. If that is not optimal, it
# looks for a nearby model whose optimum it is.

# %%
S = 0.6 ** np.abs(np.subtract.outer(range(8), range(8)))
problem = gengm.Problem.from_moments(S, lam=0.1)
verdict = gengm.verify(problem, lasso(S, 0.1))
print(verdict)

# %% [markdown]
# So the code penalises the diagonal too. That is a model of its own, and we can audit the code as a
# solver of that one. The audit tries small samples, collinear columns and other units.


# %%
def with_diagonal(problem, alpha):
    return problem.replace(lam=alpha, precision_penalty=gengm.penalties.L1(diagonal=True))


meant = gengm.verify(with_diagonal(problem, 0.1), lasso(S, 0.1))
report = gengm.audit(lasso, with_diagonal)
print(report)

# %% [markdown]
# **Answer.** Not quite. It solves a neighbouring model. And it stops after 300 rounds of a fixed
# step, which is too soon for collinear columns, and far too soon in other units. It gives no sign
# of either fault.

# %% [markdown]
# ## Exercises
#
# 1. Leave the diagonal of `dual` at zero, and audit the result without `with_diagonal`. Fewer
#    cases pass, though the model is now the usual one. Why is that model harder?
# 2. Divide S and `alpha` by the mean variance inside `lasso`, and undo that on the answer. Which
#    cases pass now, and how many rounds do the others need?
