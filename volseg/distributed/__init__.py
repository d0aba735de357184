"""Scans larger than memory: the same block functions on Zarr scratch stores, run by threads or by a Dask cluster."""
