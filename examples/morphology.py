"""Remove specks from an image by opening it, and outline what is left. Writes morphology.png; needs Pillow."""

import numpy as np
from PIL import Image

import regionc as rc

FLAT = np.zeros((1, 5, 5), np.uint8)


@rc.jit
def clean(image):
    opened = rc.ops.dilation2d(rc.ops.erosion2d(image, FLAT, padding="same"), FLAT, padding="same")
    outline = opened - rc.ops.erosion2d(opened, FLAT, padding="same")
    return np.concatenate([image, opened, outline], axis=-1)[0, 0]


y, x = np.ogrid[:200, :240]
shapes = ((x - 80) ** 2 + (y - 90) ** 2 < 50**2) | ((abs(x - 170) < 35) & (abs(y - 130) < 45))
specks = np.random.default_rng(0).random(shapes.shape) < 0.04
image = ((shapes | specks) * 220).astype(np.uint8)[None, None]

Image.fromarray(clean(image)).save("morphology.png")
print("morphology.png shows the image, its opening and the outline:", clean.plan(image).stats)
