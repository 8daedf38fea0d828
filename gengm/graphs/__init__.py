"""Full Gaussian graphical models: estimate a graph, weigh it, or test it."""

from gengm.graphs.base import GraphEstimator
from gengm.graphs.goodness import GraphTest, direct_links_test, goodness_of_fit, neighbourhood_test
from gengm.graphs.multiple_testing import PCSkeleton, SchaferStrimmer, WilleBuhlmann
from gengm.graphs.support import SupportTest, support_test

__all__ = [
    "GraphEstimator",
    "GraphTest",
    "PCSkeleton",
    "SchaferStrimmer",
    "SupportTest",
    "WilleBuhlmann",
    "direct_links_test",
    "goodness_of_fit",
    "neighbourhood_test",
    "support_test",
]
