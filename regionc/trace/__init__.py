"""`jit`: its arguments, and the cache of traces."""
