"""Full Gaussian graphical models: estimate a graph, weigh it, or test it."""

from gengm.graphs.difference import DifferenceTest, difference_test
from gengm.graphs.estimators.base import GraphEstimator
from gengm.graphs.estimators.ggmselect import GGMSelect
from gengm.graphs.estimators.graphical_lasso import GraphicalLasso, graphical_lasso_path
from gengm.graphs.estimators.joint import JointGraphicalLasso
from gengm.graphs.estimators.latent import LatentGraphicalLasso
from gengm.graphs.estimators.model import ModelGraph
from gengm.graphs.estimators.multiple_testing import PCSkeleton, SchaferStrimmer, WilleBuhlmann
from gengm.graphs.estimators.neighbourhood import NeighbourhoodLasso, NeighbourhoodSubsets
from gengm.graphs.estimators.partial import PartialCorrelations
from gengm.graphs.estimators.penalised import PenalisedLikelihood
from gengm.graphs.goodness import GraphTest, direct_links_test, goodness_of_fit, neighbourhood_test
from gengm.graphs.likelihood import GraphFit, fit_graph
from gengm.graphs.posterior.estimator import BayesianGraph, log_marginal_likelihood
from gengm.graphs.serial import SerialCorrelationWarning
from gengm.graphs.stability import edge_stability, node_stability
from gengm.graphs.temporal.estimator import TemporalGraph
from gengm.inference.influence import DecisiveRowWarning
from gengm.inference.support import SupportTest, support_test

__all__ = [
    "BayesianGraph",
    "DecisiveRowWarning",
    "DifferenceTest",
    "GGMSelect",
    "GraphEstimator",
    "GraphFit",
    "GraphTest",
    "GraphicalLasso",
    "JointGraphicalLasso",
    "LatentGraphicalLasso",
    "ModelGraph",
    "NeighbourhoodLasso",
    "NeighbourhoodSubsets",
    "PCSkeleton",
    "PartialCorrelations",
    "PenalisedLikelihood",
    "SchaferStrimmer",
    "SerialCorrelationWarning",
    "SupportTest",
    "TemporalGraph",
    "WilleBuhlmann",
    "difference_test",
    "direct_links_test",
    "edge_stability",
    "fit_graph",
    "goodness_of_fit",
    "graphical_lasso_path",
    "log_marginal_likelihood",
    "neighbourhood_test",
    "node_stability",
    "support_test",
]
