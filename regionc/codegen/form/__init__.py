"""The kernel form, and what every schedule builds with it."""
