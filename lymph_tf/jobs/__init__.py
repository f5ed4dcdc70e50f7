"""One map for all heavy work, in local processes or on a Dask cluster."""
