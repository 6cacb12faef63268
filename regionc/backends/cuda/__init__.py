"""The GPU executor: kernels in CUDA C++, compiled at run time and launched through CuPy."""
