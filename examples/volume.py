"""Resample a scan with thick slices to cubic voxels, and window it to bytes, in one pass."""

import numpy as np

import regionc as rc

SPACING = (2.5, 0.7, 0.7)  # millimetres along depth, height and width
RADIUS = 30


@rc.jit
def to_millimetres(scan):
    sizes = [int(n * mm) for n, mm in zip(scan.shape[2:], SPACING, strict=True)]
    scale = [1 / mm for mm in SPACING]
    volume = rc.ops.interp3d(scan, sizes, mode="linear", scale=scale, offset=[s / 2 - 0.5 for s in scale])
    return np.rint((volume * 255).clip(0, 255)).astype(np.uint8)


z, y, x = np.meshgrid(
    *((np.arange(n) - n / 2) * mm for n, mm in zip((40, 128, 128), SPACING, strict=True)), indexing="ij"
)
ball = (z**2 + y**2 + x**2 < RADIUS**2).astype(np.float32)[None, None]

result = to_millimetres(ball)
print(f"{ball.shape} -> {result.shape}: {to_millimetres.plan(ball).stats}")
print(f"the ball holds {result.sum() / 255:,.0f} mm³; a perfect one, {4 / 3 * np.pi * RADIUS**3:,.0f}")
assert rc.verify(to_millimetres.graph(ball))
