"""The paper's two real data sets, and simulations whose true parameters are known."""

from gengm.datasets.real import Brassica, Cookie, fetch_brassica, fetch_cookie
from gengm.datasets.simulated import Scenario, make_runs, make_scenario, make_spectra

__all__ = [
    "Brassica",
    "Cookie",
    "Scenario",
    "fetch_brassica",
    "fetch_cookie",
    "make_runs",
    "make_scenario",
    "make_spectra",
]
