"""Bone in CT: on any grey scale, at any size, dry or in flesh."""
