"""Launching from the host: geometry, arguments, and the choice of engine."""
