"""LLVM text to loaded code, through the disk cache."""
