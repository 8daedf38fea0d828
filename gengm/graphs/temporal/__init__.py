"""Graphs of repeated measurements: across time, within subjects and between them."""
