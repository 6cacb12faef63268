"""A graph over arrays that are larger than memory, as one Dask task for each window of its results."""
