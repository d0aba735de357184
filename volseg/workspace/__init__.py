"""Where block functions run: in memory, on disk or on a Dask cluster."""
