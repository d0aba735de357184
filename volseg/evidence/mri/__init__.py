"""Tissue and bone in MRI."""
