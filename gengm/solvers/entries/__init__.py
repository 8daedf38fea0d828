"""Sweeps over the columns of several precisions, under any penalty that is a sum over entries."""
