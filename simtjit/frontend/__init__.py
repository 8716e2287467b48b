"""Source text to typed IR. Each language has a package, and `source` is what the runtime asks of one."""
