"""The schedule for a GPU, which CUDA prints."""
