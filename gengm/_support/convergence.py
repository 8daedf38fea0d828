"""`ConvergenceWarning`. It loads scikit-learn, so `solve` and `verify` import it only to warn."""

from sklearn import exceptions


class ConvergenceWarning(exceptions.ConvergenceWarning):
    """A result was returned without the accuracy that was asked for.

    A filter on scikit-learn's warning of this name applies to it too.
    """
