"""Kernels as CUDA source."""
