"""Reading scans and writing results: one file per kind."""
