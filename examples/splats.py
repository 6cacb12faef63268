"""A cloud of Gaussian splats along a trefoil knot. Writes splats.png; needs Pillow."""

import numpy as np
from PIL import Image

import regionc as rc

COUNT, SIZE = 6000, (400, 400)

rng = np.random.default_rng(0)
t = rng.uniform(0, 2 * np.pi, COUNT)
knot = np.stack([np.sin(t) + 2 * np.sin(2 * t), np.cos(t) - 2 * np.cos(2 * t), -np.sin(3 * t)], 1)
x, y, z = (knot + rng.normal(0, 0.17, (COUNT, 3))).T
positions = np.stack([2.2 * x, 2.2 * y + 0.7, z, z + 8], 1)
colors = np.stack([*(0.55 + 0.45 * np.cos(t + phase) for phase in (0, 2.1, 4.2)), np.ones(COUNT)], 1)
colors[:, :3] *= rng.uniform(0.6, 1, (COUNT, 1))

# A conic is the inverse of a splat's covariance in pixels. These are ellipses that lie along the knot.
angle = np.arctan2(4 * np.sin(2 * t) - np.sin(t), np.cos(t) + 4 * np.cos(2 * t))
cos, sin, along, across = np.cos(angle), np.sin(angle), 1 / 6.0**2, 1 / 1.5**2
conic = [along * cos**2 + across * sin**2, (along - across) * cos * sin, along * sin**2 + across * cos**2]
conics = np.stack([*conic, np.full(COUNT, 0.7)], 1)


@rc.jit
def draw(positions, radii, colors, conics):
    count, *splats = rc.render.setup_splats(positions, radii, colors, conics, SIZE)
    return count, np.rint(rc.render.blend_splats(count, *splats, SIZE)[..., :3] * 255).astype(np.uint8)


count, picture = draw(positions, np.full(COUNT, 18), colors, conics)
Image.fromarray(picture).save("splats.png")
print(f"splats.png shows {count} of {COUNT} splats")
