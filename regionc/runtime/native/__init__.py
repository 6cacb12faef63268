"""The default executor: generated kernels, run by a pool of native threads."""
