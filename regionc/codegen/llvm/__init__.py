"""Kernels as LLVM, and as machine code in this process. Importing a module of this package loads LLVM."""
