"""What the sanitizer and the profiler share: a pass adds events to a program, and compiled code observes them."""
