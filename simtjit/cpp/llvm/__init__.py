"""Reads the LLVM text that clang writes at `-O0 -g`. llvmlite's binding shows neither flags nor debug records."""
