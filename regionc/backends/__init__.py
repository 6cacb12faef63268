"""Executors. Each knows the kinds of step, and no op."""
