"""The sanitizer, the profiler and the debugger."""
