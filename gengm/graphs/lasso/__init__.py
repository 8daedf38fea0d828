"""The graphical lasso: its problems, block by block, and the choice of its penalty."""
