"""Two stages of a camera pipeline: a YUYV frame to a detector's tensor, and its boxes to a batch of crops.

There is no network here. The detector is a stand-in that finds the bright rectangles which this file draws.

python examples/two_stages.py
"""

import numpy as np

import regionc as rc

FRAME, DETECTOR, CROP = (720, 1280), (320, 320), (64, 64)
YUV = {"red": (81, 90, 240), "green": (145, 54, 34), "blue": (41, 240, 110)}
LETTERBOX = rc.image.letterbox_matrix(FRAME, DETECTOR)


def camera(things):
    """A dark YUYV frame with a rectangle for each thing: its colour, and x0, y0, x1, y1 with x even."""
    frame = np.full((*FRAME, 2), (30, 128), np.uint8)
    for colour, (x0, y0, x1, y1) in things:
        y, u, v = YUV[colour]
        frame[y0:y1, x0:x1:2], frame[y0:y1, x0 + 1 : x1 : 2] = (y, u), (y, v)
    return frame


@rc.jit
def first_stage(frame):
    picture = rc.image.letterbox(rc.image.convert(frame, "yuyv", "rgb"), DETECTOR)
    return rc.image.to_tensor(picture, 0, 1 / 255)


def runs(flags):
    """The start and the stop of each run of true values."""
    return np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2)


def stand_in_detector(tensor):
    """Boxes [K, 4] in the tensor's pixels, from left to right, of bright things that share no column."""
    is_bright = tensor[0].max(0) > 0.6
    boxes = [(x0, y0, x1, y1) for x0, x1 in runs(is_bright.any(0)) for y0, y1 in runs(is_bright[:, x0:x1].any(1))]
    return np.array(boxes, np.float32).reshape(-1, 4)


def in_frame(boxes):
    """The letterbox only scales and shifts, so each coordinate goes back on its own."""
    return (boxes - np.tile(LETTERBOX[:, 2], 2)) / np.tile(LETTERBOX.diagonal(), 2)


@rc.jit
def second_stage(frame, boxes):
    crops = rc.image.crop_resize(rc.image.convert(frame, "yuyv", "rgb"), boxes, CROP)
    return rc.image.to_tensor(crops, 0, 1 / 255)


SCENES = [
    [("red", (100, 200, 300, 420)), ("blue", (700, 90, 980, 330))],
    [("red", (140, 210, 340, 430)), ("green", (420, 500, 560, 690)), ("blue", (760, 100, 1040, 340))],
    [],
    [("green", (1100, 380, 1280, 720))],
]

for number, things in enumerate(SCENES):
    frame = camera(things)
    boxes = in_frame(stand_in_detector(first_stage(frame)))
    batch = second_stage(frame, boxes)
    colours = [list(YUV)[channel] for channel in batch.mean((2, 3)).argmax(1)]
    print(f"frame {number}: a batch of {batch.shape}, {colours} at {boxes.round().astype(int).tolist()}")

    assert colours == [colour for colour, _ in things]
    assert all(np.abs(box - drawn).max() <= 4 for box, (_, drawn) in zip(boxes, things, strict=True))

# Only the pixels that the crops read are converted, so no picture of the whole frame is ever stored.
print("second stage:", second_stage.plan(frame, boxes).stats)
