"""Bone in a calibrated CT scan of a body."""
