"""The reference engine: it runs the unoptimised IR on NumPy arrays of 32 lanes."""
