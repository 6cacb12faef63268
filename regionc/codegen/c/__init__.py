"""Kernels as C: a whole plan as one C99 file, and the renderer that the CUDA back end extends."""
