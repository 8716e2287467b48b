"""Ascend C source: clang parses it, and its unoptimised LLVM IR is translated into simtjit's."""
