"""Recover a texture from rendered views, by gradient descent with `texture_grad`.

Writes recovered.png: the texture, one of the views, and the estimate. Needs Pillow.
"""

import numpy as np
from PIL import Image

import regionc as rc

SIDE, VIEWS = 128, 12

ramp = Image.linear_gradient("L").resize((SIDE, SIDE))
fractal = Image.effect_mandelbrot((SIDE, SIDE), (-2, -1.4, 0.8, 1.4), 12)
truth = np.asarray(Image.merge("RGB", (fractal, ramp, ramp.rotate(90))), np.float32)[None] / 255

# A square that is turned and tilted in front of the camera.
corners = np.array([(0, 0), (1, 0), (1, 1), (0, 1)], np.float32)
s, t = (2 * corners - 1).T
turn = np.linspace(0, 2 * np.pi, VIEWS, endpoint=False)[:, None] + 0.4
x, y = s * np.cos(turn) - t * np.sin(turn), s * np.sin(turn) + t * np.cos(turn)
positions = np.stack([1.6 * x, 1.3 * y, 0 * x, 2.4 - 0.6 * y], -1)
buffer, uv = rc.render.rasterize(positions, [[0, 1, 2], [0, 2, 3]], (SIDE, SIDE), [corners])
uv = np.where(buffer[..., 3:] > 0, uv, np.nan)  # the background samples nothing
views = rc.render.texture(truth, uv)
coverage = rc.render.texture_grad(np.ones_like(views), uv, truth.shape)


@rc.jit
def descend(estimate, views, uv, coverage):
    error = rc.render.texture(estimate, uv) - views
    return estimate - rc.render.texture_grad(error, uv, estimate.shape) / np.maximum(coverage, 0.1)


estimate = np.full_like(truth, 0.5)
for _ in range(100):
    estimate = descend(estimate, views, uv, coverage)

Image.fromarray((np.hstack([truth[0], views[0], estimate[0]]).clip(0, 1) * 255).astype(np.uint8)).save("recovered.png")
print(f"recovered.png: the mean error is {np.abs(estimate - truth).mean() * 255:.2f} of 255 levels")
