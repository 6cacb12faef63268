"""These have no outside oracle, so they are compared with plain loops."""

from math import exp, isfinite

import numpy as np
import pytest

import regionc as rc
from regionc.render import blend_splats, depth_sort, setup_splats
from tests.support import assert_close, check, graph_of, noise

HEIGHT, WIDTH = SIZE = 21, 35


@pytest.mark.parametrize("count", [0, 1, 3000])
def test_depth_sort(count):
    points, matrix = (
        noise(count, 3).round(1),
        noise(4, 4, seed=1) + np.array([0, 0, 1, 2], "f4") * (np.arange(4) == 3)[:, None],
    )
    points[5:6] = np.nan
    kept = []
    for index, point in enumerate(points):
        _, _, z, w = np.append(point, 1).astype("f8") @ matrix
        if w > 0 and 0 <= z / w <= 1:
            kept.append((int(65535 * (z / w)), index))
    rows = np.array(sorted(kept) + [(-1, -1)] * (count - len(kept)), "i4").reshape(count, 2)
    assert count < 10 or 100 < len(kept) < count
    check(depth_sort, points, matrix, expected=[np.int32(len(kept)), rows])


def random_splats(count):
    rng = np.random.default_rng(0)
    positions = (noise(count, 4) + np.array([0, 0, 0, 1.5])).astype("f4")
    a, c = rng.uniform(0.02, 1, (2, count))
    conics = np.stack([a, rng.uniform(-0.9, 0.9, count) * np.sqrt(a * c), c, rng.uniform(0, 1.2, count)], 1).astype(
        "f4"
    )
    colors = rng.random((count, 4), "f4")
    positions[1:2, 0], colors[2:3, 1], conics[3:4, :3] = np.inf, np.nan, 0
    return positions, rng.uniform(1, 9, count).astype("f4"), colors, conics


def plain_setup(positions, radii, colors, conics):
    kept = []
    for (x, y, z, w), r, color, conic in zip(positions.tolist(), radii.tolist(), colors, conics, strict=True):
        cx, cy = (x / w + 1) * WIDTH / 2, (y / w + 1) * HEIGHT / 2
        finite = all(map(isfinite, [x, y, z, w, *color, *conic]))
        if finite and w > 0 and abs(z / w) <= 1 and -r < cx < WIDTH + r and -r < cy < HEIGHT + r:
            kept.append([(cx, cy, z / w, r), color, conic])
    tables = np.zeros((3, len(positions), 4), "f4")
    tables[:, : len(kept)] = np.reshape(kept, (-1, 3, 4)).swapaxes(0, 1)
    return np.int32(len(kept)), *tables


@pytest.mark.parametrize("count", [0, 300])
def test_setup_splats(count):
    splats = random_splats(count)
    check(lambda *xs: setup_splats(*xs, SIZE), *splats, expected=plain_setup(*splats), same=assert_close)


@pytest.mark.parametrize("count", [0, 8, 600])
def test_blend_splats(count):
    kept, *tables = plain_setup(*random_splats(count))
    kept = np.asarray(kept - (kept > 1), "i4")
    splats = sorted(zip(*(table[:kept].tolist() for table in tables), strict=True), key=lambda splat: splat[0][2])
    expected = np.zeros((*SIZE, 4), "f4")
    for row, column in np.ndindex(SIZE):
        clear = 1.0
        for (cx, cy, _, _), color, (a, b, c, opacity) in splats:
            u, v = column + 0.5 - cx, row + 0.5 - cy
            alpha = min(0.99, opacity * exp(-(a * u * u + c * v * v) / 2 - b * u * v))
            if alpha >= 1 / 255:
                if clear * (1 - alpha) < 1e-4:
                    break
                expected[row, column, :3] += np.multiply(color[:3], clear * alpha)
                clear *= 1 - alpha
        expected[row, column, 3] = 1 - clear
    check(lambda *xs: blend_splats(*xs, SIZE), kept, *tables, expected=expected, same=assert_close)


def test_a_plan_with_kernels_survives_json_and_a_damaged_one_is_refused(tmp_path):
    splats = random_splats(50)
    graph = graph_of(lambda *xs: blend_splats(*setup_splats(*xs, SIZE), SIZE), *splats)
    text = rc.compile(graph).to_json()
    (tmp_path / "p.json").write_text(text)
    assert rc.verify(graph, rc.load_plan(tmp_path / "p.json"), {f"x{k}": x for k, x in enumerate(splats)})
    for old, new, message in [
        ('"parameters": [21, 35]', '"parameters": [22, 35]', "splats gives"),
        ('"sort"', '"rm"', "unknown algorithm"),
    ]:
        (tmp_path / "p.json").write_text(text.replace(old, new))
        with pytest.raises(rc.RegioncError, match=message):
            rc.load_plan(tmp_path / "p.json")
