# %% [markdown]
# # Does stress today disturb sleep tonight?
#
# In this simulated study, eighty people keep a diary for four weeks, and miss a day now and then.
# Stress lowers the next day's sleep, and sleep raises the next day's mood. Apart from that, people
# who exercise a lot are in a better mood, though a day's exercise changes nothing.

# %%
import numpy as np
import pandas as pd

from gengm import graphs

rng, names = np.random.default_rng(0), ["stress", "sleep", "mood", "exercise"]
lags = pd.DataFrame(0.3 * np.eye(4), names, names)
lags.loc["stress", "sleep"], lags.loc["sleep", "mood"] = -0.25, 0.25
days = rng.standard_normal((80, 48, 4))
for day in range(1, 48):
    days[:, day] += days[:, day - 1] @ lags.to_numpy()
habits = rng.standard_normal((80, 1, 4))
habits[..., 2] += habits[..., 3]
person, day = np.nonzero(rng.random((80, 28)) > 0.1)
diary = pd.DataFrame((days[:, 20:] + habits)[person, day], columns=names)
diary = diary.assign(person=person, day=day)

# %% [markdown]
# One graph of all the rows mixes what differs between people with what changes within them. It
# joins exercise and mood, which invites the wrong advice.

# %%
pooled = graphs.PartialCorrelations().fit(diary.drop(columns="day"), groups="person")
print(pooled.edge_table())

# %% [markdown]
# `TemporalGraph` takes the three apart. It gives each person their own mean and trend, and
# regresses each day on the day before, but never across a missed day.

# %%
model = graphs.TemporalGraph().fit(diary, groups="person", time="day")
across = model.lagged_.query("source != target")
print(across)
print(model.within_.edge_table())
print(model.between_.edge_table())

# %% [markdown]
# **Answer.** Yes: stress predicts less sleep, and sleep a better mood. Exercise and mood go
# together only between people. A lag shows what comes first, and a cause that was not measured can
# still be behind it.

# %% [markdown]
# ## Exercises
#
# 1. Keep only each person's first week. How much wider do the intervals of the lags become, and
#    those between people?
# 2. Let stress and mood both rise by 2 at weekends. Which false lags appear?
