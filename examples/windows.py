"""Swin's shifted windows, from an image with channels first: six NumPy calls that become one pass.

python examples/windows.py
regionc plan examples/windows.py:build
"""

import numpy as np

import regionc as rc


def shifted_windows(x):
    x = np.pad(x.transpose(1, 2, 0), [(0, 2), (0, 2), (0, 0)])
    x = np.roll(x, (-3, -3), (0, 1))
    return x.reshape(8, 7, 8, 7, -1).swapaxes(1, 2).reshape(64, 49, -1)


def build():
    graph = rc.Graph()
    graph.output("windows", shifted_windows(graph.input("image", (96, 54, 54), "float32")))
    return graph


if __name__ == "__main__":
    image = np.random.default_rng(0).random((96, 54, 54), np.float32)
    fused = rc.jit(shifted_windows)
    assert np.array_equal(fused(image), shifted_windows(image))
    print("op by op:", rc.compile(build(), fuse=False).stats)
    print("fused:   ", fused.plan(image).stats)
    print(rc.verify(build()))
