"""Finds races, undefined values and missing pipe flags.

`events` and `definedness` add events to a program. `observer`, with `races`, `ordering` and `pipes`, is the compiled
code that follows them, in memory that `shadow` lays out. `findings` and `report` are what users see.
"""
