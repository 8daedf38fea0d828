"""Results in, Matplotlib axes out. Each function draws on ``ax``, or else on a new figure."""

from gengm.plots.comparison import comparison
from gengm.plots.dependence import network, residual_correlations
from gengm.plots.genome import findings, genetic_map
from gengm.plots.graph import graph
from gengm.plots.held_out import predictions
from gengm.plots.lags import lags
from gengm.plots.links import coefficients, direct_links, strongest_links
from gengm.plots.solves import convergence, path
from gengm.plots.tuning import selection

__all__ = [
    "coefficients",
    "comparison",
    "convergence",
    "direct_links",
    "findings",
    "genetic_map",
    "graph",
    "lags",
    "network",
    "path",
    "predictions",
    "residual_correlations",
    "selection",
    "strongest_links",
]
