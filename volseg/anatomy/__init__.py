"""Names for structures, from their shapes alone."""
