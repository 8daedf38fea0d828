"""Compare methods on simulations or on data, and redo the paper's experiments."""

from gengm.studies.comparison import compare, compare_graphs
from gengm.studies.graph_scenarios import GraphScenario, make_graph
from gengm.studies.methods import paper_methods
from gengm.studies.reproduction import STUDIES, reproduce
from gengm.studies.results import Comparison
from gengm.studies.trials import Trial

__all__ = [
    "STUDIES",
    "Comparison",
    "GraphScenario",
    "Trial",
    "compare",
    "compare_graphs",
    "make_graph",
    "paper_methods",
    "reproduce",
]
