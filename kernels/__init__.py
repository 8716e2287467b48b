"""Worked kernels. Each module runs as a script, and checks itself against NumPy."""
