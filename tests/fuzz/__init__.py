"""Differential testing on random kernels. `python -m tests.fuzz COUNT [FIRST_SEED]` runs it for longer."""
