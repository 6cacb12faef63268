"""Contractions on a processor: register tiles, cache blocks and packing."""
