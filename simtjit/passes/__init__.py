"""Analyses and rewrites between the front end and the vector back end. `pipeline` gives their order."""
