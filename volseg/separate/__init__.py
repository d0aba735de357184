"""Centroid learning on a voxel grid."""
