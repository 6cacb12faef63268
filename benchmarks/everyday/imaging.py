"""Image filtering, colour and geometry."""

import numpy as np

from everyday.samples import case, floats, integers


@case(lambda: (floats(720, 960, dtype="float32", low=0, high=1), 1.5))
def gaussian_blur(image, sigma):
    radius = int(3 * sigma + 0.5)
    kernel = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2)
    kernel = (kernel / kernel.sum()).astype(image.dtype)
    h, w = image.shape
    padded = np.pad(image, radius, mode="reflect")
    rows = np.zeros((h + 2 * radius, w), dtype=image.dtype)
    for i, weight in enumerate(kernel):
        rows += weight * padded[:, i : i + w]
    out = np.zeros_like(image)
    for i, weight in enumerate(kernel):
        out += weight * rows[i : i + h]
    return out


@case(lambda: (integers(256, 720, 960, dtype="uint8"),))
def sobel_edges(image):
    img = np.asarray(image, dtype=np.float32)
    gx = np.zeros_like(img)
    gy = np.zeros_like(img)
    dx = img[:, 2:] - img[:, :-2]
    dy = img[2:] - img[:-2]
    gx[1:-1, 1:-1] = dx[:-2] + 2 * dx[1:-1] + dx[2:]
    gy[1:-1, 1:-1] = dy[:, :-2] + 2 * dy[:, 1:-1] + dy[:, 2:]
    return np.hypot(gx, gy), np.arctan2(gy, gx)


@case(lambda: (integers(180, 1080, 1440, dtype="uint8"),))
def equalize_histogram(image):
    hist = np.bincount(image.ravel(), minlength=256)
    cdf = hist.cumsum()
    lut = np.round(255 * (cdf - cdf[0]) / (cdf[-1] - cdf[0])).astype(np.uint8)
    return lut[image]


@case(lambda: (floats(480, 640, 3, dtype="float32", low=0, high=1),))
def srgb_to_lab(rgb):
    linear = rgb.copy()
    mask = linear > 0.04045
    linear[mask] = ((linear[mask] + 0.055) / 1.055) ** 2.4
    linear[~mask] /= 12.92
    matrix = np.array([[0.4124, 0.3576, 0.1805], [0.2126, 0.7152, 0.0722], [0.0193, 0.1192, 0.9505]])
    xyz = linear @ matrix.T
    xyz /= [0.95047, 1.0, 1.08883]
    f = np.where(xyz > 0.008856, np.cbrt(xyz), 7.787 * xyz + 16 / 116)
    x, y, z = f[..., 0], f[..., 1], f[..., 2]
    return np.dstack([116 * y - 16, 500 * (x - y), 200 * (y - z)])


@case(lambda: (floats(360, 480, 3, low=0, high=1), 500, 700))
def resize_bilinear(image, height, width):
    h, w = image.shape[:2]
    ys = np.linspace(0, h - 1, height)
    xs = np.linspace(0, w - 1, width)
    y0, x0 = np.floor(ys).astype(int), np.floor(xs).astype(int)
    y1, x1 = np.minimum(y0 + 1, h - 1), np.minimum(x0 + 1, w - 1)
    wy, wx = (ys - y0)[:, None, None], (xs - x0)[None, :, None]
    top = image[np.ix_(y0, x0)] * (1 - wx) + image[np.ix_(y0, x1)] * wx
    bottom = image[np.ix_(y1, x0)] * (1 - wx) + image[np.ix_(y1, x1)] * wx
    return top * (1 - wy) + bottom * wy


@case(lambda: (floats(360, 480, dtype="float32"), 3))
def median_filter(image, size):
    padded = np.pad(image, size // 2, mode="edge")
    windows = np.lib.stride_tricks.sliding_window_view(padded, (size, size))
    return np.median(windows, axis=(-2, -1))


@case(lambda: (integers(256, 720, 960, dtype="uint8"), 7, 5.0))
def adaptive_threshold(image, radius, offset):
    k = 2 * radius + 1
    padded = np.pad(image, radius, mode="edge")
    table = np.zeros((padded.shape[0] + 1, padded.shape[1] + 1), dtype=np.int64)
    table[1:, 1:] = padded.cumsum(axis=0, dtype=np.int64).cumsum(axis=1)
    sums = table[k:, k:] - table[:-k, k:] - table[k:, :-k] + table[:-k, :-k]
    out = np.zeros_like(image)
    out[image > sums / k**2 - offset] = 255
    return out


@case(lambda: (floats(720, 960, 3, low=0, high=1), floats(512, 512, 4, seed=1, low=0, high=1), 100, 200))
def paste_overlay(canvas, overlay, top, left):
    h, w = overlay.shape[:2]
    region = canvas[top : top + h, left : left + w]
    alpha = overlay[:, :, 3]
    for c in range(3):
        region[:, :, c] = alpha * overlay[:, :, c] + (1 - alpha) * region[:, :, c]


@case(lambda: (floats(600, 800, low=0, high=1),))
def seam_costs(energy):
    cost = energy.copy()
    for i in range(1, cost.shape[0]):
        above = cost[i - 1]
        left = np.r_[np.inf, above[:-1]]
        right = np.r_[above[1:], np.inf]
        cost[i] += np.minimum(np.minimum(left, right), above)
    return cost


@case(lambda: (floats(360, 480, dtype="float32", low=0, high=1), 2, 1.5, 0.2))
def bilateral_filter(image, radius, sigma_space, sigma_range):
    total = np.zeros_like(image)
    norm = np.zeros_like(image)
    for dy in range(-radius, radius + 1):
        for dx in range(-radius, radius + 1):
            shifted = np.roll(image, (dy, dx), axis=(0, 1))
            weight = np.exp(-(dx**2 + dy**2) / (2 * sigma_space**2) - (shifted - image) ** 2 / (2 * sigma_range**2))
            total += weight * shifted
            norm += weight
    return total / norm
