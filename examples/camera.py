"""Take a picture through an NV12 frame to a network's tensor, and save each stage as a PNG file. Needs Pillow.

python examples/camera.py [picture.jpg]
"""

import sys

import numpy as np
from PIL import Image

import regionc as rc

SIZE, MEAN, SCALE = (180, 240), (123.7, 116.3, 103.5), (1 / 58.4, 1 / 57.1, 1 / 57.4)

if len(sys.argv) == 1:
    fractal = Image.effect_mandelbrot((640, 480), (-2, -0.7, 0.8, 1.4), 40)
    ramp = Image.linear_gradient("L").resize(fractal.size)
    Image.merge("RGB", (fractal, ramp, ramp.rotate(180))).save("picture.png")
picture = Image.open(sys.argv[1] if len(sys.argv) > 1 else "picture.png")

# Play the camera. Pillow's YCbCr is full-range BT.601, and NV12 keeps one chroma pair for each 2 × 2 block.
yuv = np.asarray(picture.convert("RGB").convert("YCbCr"))
frame = yuv[..., 0].copy(), yuv[::2, ::2, 1:].copy()

rgb = rc.image.convert(frame, "nv12", "rgb", full_range=True)
small = rc.image.resize(rgb, SIZE)
turned = rc.image.rotate(small, 90)
mirrored = rc.image.flip(turned, "horizontal")
tensor = rc.image.to_tensor(mirrored, MEAN, SCALE)
planes = (np.hstack(tensor[0]) * 50 + 128).clip(0, 255).astype(np.uint8)

stages = {"luma": frame[0], "rgb": rgb, "resized": small, "rotated": turned, "flipped": mirrored, "tensor": planes}
for number, (name, stage) in enumerate(stages.items()):
    Image.fromarray(stage).save(f"stage_{number}_{name}.png")
    print(f"stage_{number}_{name}.png", stage.shape)

# The same five stages as one plan.
preprocess = rc.image.Preprocess("nv12", "rgb", SIZE, 90, "horizontal", MEAN, SCALE, full_range=True)
assert np.array_equal(preprocess(frame), tensor)
print("in one pass:", preprocess.plan(frame).stats)
