"""Graphs of ops, the Tensors that build them, and the protocol that an op implements."""
