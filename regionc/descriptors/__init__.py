"""A plan that only copies, as a table for a DMA engine."""
