"""The clusterers of the two papers. They know no files and no pictures."""
