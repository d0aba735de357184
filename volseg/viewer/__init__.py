"""Explore and correct a result: in a window, in a browser or in Jupyter."""
