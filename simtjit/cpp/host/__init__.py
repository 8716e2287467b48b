"""Runs a whole program: its host code in a process of its own, and its launches here."""
