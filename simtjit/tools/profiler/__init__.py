"""Counts what a kernel does, and estimates its time on the chip.

`events` adds events to a program, and `observer` is the compiled code that tallies them. `counting` turns the tallies
into `records`, with the lines from `accounts`, the estimate from `model`, and `advice`. `reports`, `pages`,
`comparison`, `baselines` and `tuning` put those to use.
"""
