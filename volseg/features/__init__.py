"""From voxels to samples."""
