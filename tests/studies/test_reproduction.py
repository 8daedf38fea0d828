import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import integrate

from gengm import datasets, structures
from gengm.estimators.baselines import linear_methods as baselines
from gengm.studies import real, reproduce, simulated


@pytest.fixture(autouse=True)
def _short_grids(monkeypatch):
    monkeypatch.setattr(simulated, "MUS", (0.2,))
    monkeypatch.setattr(real, "NEARBY", np.ones(1))
    monkeypatch.setattr(baselines, "PATIENCE", 1)


def run(study, out, repeats=1, **settings):
    """The tables by name, and the names of the figures."""
    paths = reproduce(study, out, repeats, n_jobs=1, **settings)
    assert {path.name for path in out.iterdir()} - {"cache"} == {path.name for path in paths}
    tables = {path.stem: pd.read_csv(path) for path in paths if path.suffix == ".csv"}
    return tables, [path.stem for path in paths if path.suffix == ".png"]


def errors(table):
    assert table.failure.isna().all()
    return table.groupby("method").prediction_error.mean()


def test_the_curves_of_figure_1_are_densities(tmp_path):
    tables, figures = run("prior", tmp_path)
    assert figures == ["figure01"]
    for beta, curve in tables["prior"].groupby("beta"):
        if beta == 0.5:
            np.testing.assert_allclose(curve.density, np.exp(-curve.z.abs() / 2) / 4)
        elif beta >= 1:
            assert integrate.trapezoid(curve.density, curve.z) == pytest.approx(1, abs=0.005)


def test_h_b_grows_with_p_like_the_largest_of_pq_gaussians(tmp_path):
    tables, figures = run("noise", tmp_path)
    assert figures == ["figure02", "figure03"]
    for p, h_b in tables["noise"].query("covariance == 'diagonal'").groupby("p").h_b:
        # An entry of B has the variance 4·Σxx·Σyy/n, and each Σ lies between 1 and 3.
        assert 1 < h_b.mean() / (2 * np.sqrt(2 * np.log(3 * p) / 50)) < 3


def test_structure_wins_scenario_2_and_a_second_run_fits_nothing(tmp_path):
    tables, figures = run("scenario2", tmp_path)
    assert figures == ["figure05"]
    assert errors(tables["scenario2"])["Spr"] < errors(tables["scenario2"])[["Gm", "Las"]].min() / 2
    # Even the seconds are the same.
    pd.testing.assert_frame_equal(run("scenario2", tmp_path)[0]["scenario2"], tables["scenario2"])


def test_the_rise_with_r_is_the_difference_of_the_two_errors(tmp_path):
    tables, figures = run("scenario1", tmp_path)
    assert figures == ["figure04"]
    low, high = (errors(table) for _, table in tables["scenario1"].groupby("r"))
    rise = tables["scenario1_rise_summary"].set_index("method")["mean"]
    np.testing.assert_allclose(rise[low.index], high - low)


def test_the_beta_study_pairs_each_shape_with_the_gaussian(tmp_path):
    tables, _ = run("beta", tmp_path)
    by_beta = errors(tables["beta"])
    paired = tables["beta_differences"].query("reference == 'GenGm 1'")
    assert list(paired.method) == ["GenGm 1.05", "GenGm 1.5"]
    np.testing.assert_allclose(paired.difference, by_beta[paired.method] - by_beta["GenGm 1"])


def test_the_cookie_study_finds_a_planted_residual_correlation(tmp_path, monkeypatch):
    drawn = datasets.make_runs(70, 10, 4, r=-0.8)
    X, Y = pd.DataFrame(drawn.X), pd.DataFrame(drawn.Y, columns=list("abcd"))
    stand_in = datasets.Cookie(X.add_prefix("x"), Y, np.arange(10.0), drawn.structure)
    monkeypatch.setattr(datasets, "fetch_cookie", lambda: stand_in)
    tables, figures = run("cookie", tmp_path)
    assert figures == ["figure06", "figure07", "figure08", "figure09"]
    assert errors(tables["cookie"])["GenGm 1.02"] < 1.5
    assert errors(tables["cookie_shuffles"])["Spr"] == errors(tables["cookie"])["Spr"]
    residuals = tables["cookie_residuals"].set_index(["response", "other"]).correlation
    assert residuals["b", "c"] == pytest.approx(-0.8, abs=0.15)


def test_the_brassica_study_finds_planted_chromosomes(tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.choice([-1, 1], (103, 12))).add_prefix("m")
    names = [f"surv{k}" for k in range(5)] + [f"flower{k}" for k in range(3)]
    Y = pd.DataFrame(X.to_numpy()[:, [1] * 5 + [10] * 3] + rng.normal(size=(103, 8)), columns=names)
    loci = pd.DataFrame(
        {"chromosome": np.repeat([1, 2, 3], 4), "position": np.tile([0, 9, 20, 40], 3)}
    )
    L = structures.genetic_map(loci.chromosome, loci.position)
    monkeypatch.setattr(datasets, "fetch_brassica", lambda: datasets.Brassica(X, Y, loci, L))
    tables, figures = run("brassica", tmp_path)
    assert figures == ["figure10", "figure11", "figure12"]
    assert errors(tables["brassica"])["GenGm 1.05"] < 0.8
    strongest = tables["brassica_chromosomes"].groupby("traits").chromosome.first()
    assert strongest.to_dict() == {"flowering": 3, "survival": 1}


def test_a_run_that_dies_while_writing_leaves_the_earlier_files_alone(tmp_path, monkeypatch):
    for name in ("prior.csv", "figure01.png"):
        (tmp_path / name).write_text("earlier")

    def die(figure, path, **options):
        path.write_text("half")
        raise KeyboardInterrupt

    monkeypatch.setattr(Figure, "savefig", die)
    with pytest.raises(KeyboardInterrupt):
        reproduce("prior", tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"] * 2


def test_an_unknown_study_is_refused_before_anything_is_written(tmp_path):
    with pytest.raises(ValueError, match=r"one of .*scenario1.*all, but is 'figure4'"):
        reproduce("figure4", tmp_path / "out")
    assert not list(tmp_path.iterdir())
