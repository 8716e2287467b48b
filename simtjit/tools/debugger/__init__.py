"""Watches one warp on the reference engine: `session` stops it and takes commands, and `tracing` draws what it did."""
