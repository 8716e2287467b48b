"""The toolkit that lowerings are written in: typed registers and control flow over llvmlite's builder."""
