"""The schedule for a processor, which LLVM and C print."""
