"""One file for each way to estimate a graph."""
