"""Estimators in scikit-learn's style: at given penalties, or with the penalties chosen."""

import lazy_loader

# A plain fit should not wait for the parts of scikit-learn that searches and baselines need.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
