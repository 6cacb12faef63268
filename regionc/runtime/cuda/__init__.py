"""The executor for NVIDIA GPUs."""
