"""The loop form that generated back ends share, and the lowering of steps to it. Nothing here knows LLVM."""
