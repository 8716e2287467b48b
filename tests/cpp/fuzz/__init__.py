"""Random C++ kernels, each with a model of its lanes in plain Python. `python -m tests.cpp.fuzz COUNT SEED`."""
