"""The ops behind `regionc.render`."""
