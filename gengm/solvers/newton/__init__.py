"""Proximal Newton steps, for entrywise penalties and for groups."""
