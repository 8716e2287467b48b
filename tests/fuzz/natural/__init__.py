"""Random kernels with lists, records, views and closures, beside plain Python that runs one thread at a time."""
