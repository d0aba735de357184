"""volseg inside other programs."""
