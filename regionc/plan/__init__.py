"""Plans as plain data: their steps, their validation and their JSON."""
