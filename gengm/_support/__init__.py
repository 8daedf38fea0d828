"""Plumbing that every layer uses. Nothing here knows the model."""
