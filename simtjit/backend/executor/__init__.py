"""Runs compiled code on worker threads."""
