"""The ops behind `regionc.image`."""
