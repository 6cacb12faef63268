"""Flip, crop and frame an image, with a DMA engine whose counts and run lengths have 8 bits.

For the table: regionc descriptors examples/dma_descriptors.py:graph --max-size 255 --align 8
"""

import numpy as np

import regionc as rc

graph = rc.Graph()
image = graph.input("image", (480, 640, 4), "uint8")
graph.output("framed", np.pad(image[::-1, 80:560], [(8, 8), (8, 8), (0, 0)], constant_values=128))

if __name__ == "__main__":
    plan = rc.compile(graph, limits=rc.Limits(repeats=0, size=255, unit="bytes", contiguous=True, align=8))
    assert rc.verify(graph, plan).proved
    print(plan.to_json())
