"""Explanations of plans for people."""
