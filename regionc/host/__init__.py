"""What the process runs on: its processors and caches, floating-point mode, forks and garbage collector."""
