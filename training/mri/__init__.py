"""Scenes of bone and cartilage in MRI."""
