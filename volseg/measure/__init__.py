"""Measures of the structures in a label map."""
