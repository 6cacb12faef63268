"""From steps to kernels, and from kernels to text."""
