"""Scenes of bone in CT."""
