"""The default executor: kernels in LLVM, specialised to the plan, run by a pool of native threads.

Importing this package loads LLVM.
"""
