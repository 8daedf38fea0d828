"""Results in, Matplotlib axes out. Each function draws on ``ax``, or else on a new figure."""

from gengm.plots.comparison import comparison
from gengm.plots.dependence import network, residual_correlations
from gengm.plots.graph import graph
from gengm.plots.links import coefficients, direct_links, genetic_map, strongest_links
from gengm.plots.tuning import convergence, path, selection

__all__ = [
    "coefficients",
    "comparison",
    "convergence",
    "direct_links",
    "genetic_map",
    "graph",
    "network",
    "path",
    "residual_correlations",
    "selection",
    "strongest_links",
]
