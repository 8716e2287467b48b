"""Translates a function's LLVM IR into simtjit's, inlining every call and keeping variables in values.

The translator is one object, built up in this order: `state`, `addresses`, `cells`, `joins`, `accesses`, `copies`,
`operands`, `instructions`, `library`, `builtins`, `marks` and `control`. `program` is the entry point.
"""
