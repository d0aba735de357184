"""Materials of even intensity: industrial CT and Micro-CT."""
