"""Compare methods on simulations or on data, and redo the paper's experiments."""

from gengm.studies.comparison import compare
from gengm.studies.methods import paper_methods
from gengm.studies.reproduction import STUDIES, reproduce
from gengm.studies.results import Comparison
from gengm.studies.trials import Trial

__all__ = ["STUDIES", "Comparison", "Trial", "compare", "paper_methods", "reproduce"]
