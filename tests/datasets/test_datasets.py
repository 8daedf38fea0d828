import hashlib
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pooch
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gengm import datasets
from gengm.datasets import real
from tests.reference import shared, table


def test_scenario_1_has_a_tenth_of_its_links_at_one():
    made = datasets.make_scenario(1, r=0.8, seed=3)
    assert sorted(np.abs(made.direct_links).ravel()) == [0] * 90 + [1] * 10
    assert_allclose(made.covariance, [[1, 0.8], [0.8, 1]])
    assert_array_equal(made.structure.toarray(), np.eye(50))


def test_scenario_2_has_the_runs_of_the_paper_and_depends_on_the_seed_alone():
    made = datasets.make_scenario(2, seed=5)
    runs = [list(np.flatnonzero(row) + 1) for row in made.direct_links]
    assert runs == [list(range(1, 31)), list(range(41, 51)), list(range(71, 91))]
    assert_array_equal(made.Y, datasets.make_scenario(2, seed=5).Y)
    assert not np.allclose(made.Y, datasets.make_scenario(2, seed=6).Y)


@pytest.mark.parametrize(
    "make", [partial(datasets.make_scenario, 2), partial(datasets.make_runs, p=30, q=4)]
)
def test_the_joint_precision_of_a_large_sample_holds_the_true_parameters(make):
    made = make(n=50_000)
    joint, q = np.linalg.inv(np.cov(np.hstack([made.Y, made.X]).T)), len(made.precision)
    assert_allclose(joint[:q], np.hstack([made.precision, made.direct_links]), atol=0.05)


def test_the_stand_in_is_as_collinear_as_cookie():
    made = datasets.make_spectra()
    assert np.linalg.cond(np.cov(made.Y.T)) > 1e6
    assert np.corrcoef(made.X.T).diagonal(1).min() > 0.999


@pytest.fixture
def server(tmp_path, monkeypatch):
    """A loopback server that holds a pinned file, and an empty cache."""
    (tmp_path / "cookies.RData").write_bytes(b"dough")
    httpd = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path))
    threading.Thread(target=httpd.serve_forever, args=(0.01,), daemon=True).start()
    monkeypatch.delenv("GENGM_DATA", raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(real, "SOURCE", f"http://127.0.0.1:{httpd.server_port}/")
    monkeypatch.setitem(real.SHA256, "cookies.RData", hashlib.sha256(b"dough").hexdigest())
    monkeypatch.setattr(pooch, "os_cache", lambda name: tmp_path / "cache")
    yield httpd
    httpd.shutdown()
    httpd.server_close()


def test_a_download_is_cached(server, tmp_path):
    assert real.locate("cookies.RData").read_bytes() == b"dough"
    (tmp_path / "cookies.RData").unlink()
    assert real.locate("cookies.RData").read_bytes() == b"dough"


def test_a_changed_download_is_refused_and_not_kept(server, tmp_path):
    (tmp_path / "cookies.RData").write_bytes(b"other")
    with pytest.raises(OSError, match="SHA-256 is wrong"):
        datasets.fetch_cookie()
    assert not (tmp_path / "cache" / "cookies.RData").exists()


def test_a_failed_download_says_which_file_to_put_where(server):
    with pytest.raises(OSError, match=r"Save http.*brassica.RData as .*cache.brassica.RData"):
        datasets.fetch_brassica()


def test_the_chosen_folder_is_checked_and_never_written(server, tmp_path, monkeypatch):
    folder = tmp_path / "mine"
    folder.mkdir()
    monkeypatch.setenv("GENGM_DATA", str(folder))
    with pytest.raises(FileNotFoundError, match=r"mine.cookies.RData does not exist"):
        datasets.fetch_cookie()
    assert not list(folder.iterdir())
    (folder / "cookies.RData").write_bytes(b"other")
    with pytest.raises(OSError, match="expected SHA-256"):
        datasets.fetch_cookie()


@pytest.mark.parametrize("name", ["cookie", "brassica"])
def test_the_real_data_match_their_tables(name, monkeypatch):
    monkeypatch.setenv("GENGM_DATA", str(shared("data")))
    data, expected = getattr(datasets, f"fetch_{name}")(), table(f"data/{name}.csv")
    assert [*data.Y, *data.X] == list(expected)
    assert_allclose(np.hstack([data.Y, data.X]), expected, rtol=1e-14)
    if name == "brassica":
        assert data.map.to_dict() == table("data/brassica_map.csv").to_dict()
