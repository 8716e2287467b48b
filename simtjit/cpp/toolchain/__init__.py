"""Finds a C++ compiler, gives it the user's files and simtjit's headers, and caches what it writes."""
