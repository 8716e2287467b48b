"""IR to LLVM text: control flow, warps and blocks."""
