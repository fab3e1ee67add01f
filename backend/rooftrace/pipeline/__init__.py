"""The jobs, with resuming and Dask."""
