"""The compiled engine: optimised IR to vector code, through numba."""
