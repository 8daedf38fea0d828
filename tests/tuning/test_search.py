"""The tuning loop, on folds whose losses are known."""

from functools import partial

import joblib
import numpy as np
import pytest
from rich import console

from gengm._support.errors import Refusal
from gengm.tuning.folds import split
from gengm.tuning.grids import as_grid
from gengm.tuning.search import Fold, Outcome, Path, Patience, best, descend, search, table

SETTINGS = [{"x": float(x)} for x in range(10)]


def parabola(centre, settings, start):
    for setting in settings:
        if setting["x"] == 8:
            raise Refusal("Too far.")
        yield Outcome((setting["x"] - centre) ** 2, {"size": centre}, 0.1, kept=(centre, start))


FOLDS = [Fold(partial(parabola, 2), 3.0), Fold(partial(parabola, 6), 1.0)]


def test_a_path_ends_when_patience_does_and_only_its_best_step_keeps_its_fit():
    steps = descend(FOLDS, Path(SETTINGS, Patience(2)))
    assert table(steps).score.tolist() == [12, 7, 4, 3, 4, 7]
    assert [step.outcomes[0].kept is not None for step in steps] == [0, 0, 0, 1, 0, 0]
    row = best(steps).row()
    assert (row["x"], row["score_1"], row["size"], row["gap"]) == (3, 9, 4, 0.1)
    assert row["standard_error"] == pytest.approx(np.sqrt(0.75 * 4 + 0.25 * 36))


@pytest.mark.parametrize(("share", "last"), [(0.1, 7), (2, 12), (100, 19)])
def test_a_clear_loss_ends_a_path_sooner_but_never_at_its_first_step_up(share, last):
    assert descend(FOLDS, Path(SETTINGS, Patience(4, share)))[-1].score == last


def test_each_fold_starts_from_what_it_kept():
    first = best(descend(FOLDS, Path(SETTINGS)))
    (step,) = descend(FOLDS, Path(SETTINGS[:1], start=first))
    assert [outcome.kept[1][0] for outcome in step.outcomes] == [2, 6]


def test_a_refusal_loses_no_other_setting():
    steps = descend(FOLDS, Path(SETTINGS))
    assert table(steps).status.tolist() == ["converged"] * 8 + ["Too far."]
    with pytest.raises(Refusal, match="Too far"):
        best(steps[-1:])


@pytest.mark.parametrize("backend", ["threading", "multiprocessing"])
@pytest.mark.filterwarnings("ignore:.*fork")
def test_any_back_end_serves(backend):
    with joblib.parallel_config(backend):
        walked = search(FOLDS, [Path(SETTINGS[:2]), Path(SETTINGS[2:5])], n_jobs=2)
    assert [best(steps).score for steps in walked] == [7, 3]


def test_a_notebook_shows_progress_and_a_pipe_does_not(monkeypatch, capsys):
    search(FOLDS, [Path(SETTINGS)])
    assert not capsys.readouterr().err
    monkeypatch.setattr(console, "_is_jupyter", lambda: True)
    monkeypatch.setenv("TERM", "xterm-color")
    search(FOLDS, [Path(SETTINGS)])
    assert "Choosing penalties" in capsys.readouterr().err


def test_groups_stay_together_and_the_seed_shuffles_them():
    groups = np.arange(40) // 2
    one, other = (split(4, groups, groups=groups, random_state=seed) for seed in (0, 1))
    assert set(one[0][1]) != set(other[0][1])
    assert all(not set(groups[train]) & set(groups[test]) for train, test in one)


@pytest.mark.parametrize("given", [[], -1, [np.nan], "0.1", [[1, 2]]])
def test_a_bad_grid_is_named(given):
    with pytest.raises(Refusal, match="mus must be one or more numbers"):
        as_grid(given, "mus")
