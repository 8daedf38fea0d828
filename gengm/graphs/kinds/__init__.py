"""Kinds of data whose graph is that of variables behind the columns."""
