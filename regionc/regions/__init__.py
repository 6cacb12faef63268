"""Regions and their algebra: integers only, with the origin as an opaque key."""
