"""One file for each command. Its docstring and options are its ``--help``."""
