"""Measures of labels that do not fit memory."""
