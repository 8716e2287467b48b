"""The typed IR: structured SSA in which every conversion, check and merge is explicit."""
