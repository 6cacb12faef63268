import random
from fractions import Fraction
from math import ceil, floor

import numpy as np
import pytest
from onnx import helper
from onnx.reference import ReferenceEvaluator

import regionc as rc
from regionc.ops import interp3d, resize
from tests.seeds import seeds
from tests.support import assert_close, assert_within_a_level, check, graph_of, iota, noise, phantom

TENS = np.array([0, 10, 20, 30, 40], "f4")


@pytest.mark.parametrize(
    ("x", "sizes", "options", "values"),
    [
        (iota(14), 9, {"rounding": "round_prefer_ceil"}, [0, 2, 3, 5, 7, 8, 10, 11, 13]),
        (iota(7), 3, {"coordinates": "asymmetric", "rounding": "floor"}, [0, 2, 4]),
        (iota(7), 3, {"rounding": "round_prefer_ceil"}, [1, 3, 5]),
        (iota(4), 2, {"coordinates": "tf_half_pixel_for_nn", "rounding": "floor"}, [1, 3]),
        (
            iota(1, 1, 2, 2, 2, dtype="f4"),
            (3, 1, 4),
            {"mode": "linear"},
            [1, 1.25, 1.75, 2, 3, 3.25, 3.75, 4, 5, 5.25, 5.75, 6],
        ),
        (TENS, 1, {"mode": "linear"}, [20]),
        (TENS, 1, {"mode": "linear", "coordinates": "pytorch_half_pixel"}, [0]),
        (TENS, 1, {"mode": "linear", "coordinates": "align_corners"}, [0]),
        (np.array([0, 5], "u1"), 4, {"mode": "linear"}, [0, 1, 4, 5]),
        (np.array([0, 0, 255, 255], "u1"), 8, {"mode": "cubic"}, [0, 0, 0, 58, 197, 255, 255, 255]),
        (iota(10), None, {"scales": 0.7, "coordinates": "asymmetric", "rounding": "floor"}, [0, 1, 2, 4, 5, 7, 8]),
        (iota(3, dtype="f4"), 0, {"mode": "cubic"}, []),
    ],
)
def test_cases_that_other_libraries_get_wrong(x, sizes, options, values):
    check(lambda x: resize(x, sizes, **options).ravel(), x, expected=np.array(values, x.dtype))


@pytest.mark.parametrize("rounding", ["floor", "ceil", "round_prefer_floor", "round_prefer_ceil"])
def test_nearest_indices_against_exact_fractions(rounding):
    half, rng = Fraction(1, 2), random.Random(0)
    rule = {
        "floor": floor,
        "ceil": ceil,
        "round_prefer_floor": lambda p: ceil(p - half),
        "round_prefer_ceil": lambda p: floor(p + half),
    }
    for _ in range(40):
        n, size = rng.randint(1, 200), rng.randint(1, 400)
        indices = [min(max(rule[rounding]((i + half) * n / size - half), 0), n - 1) for i in range(size)]
        check(lambda x, size=size: resize(x, size, rounding=rounding), iota(n), expected=np.array(indices, "i4"))


@pytest.mark.parametrize("seed", seeds(60, of=120))
def test_random_cases_against_onnx_reference(seed):
    rng = random.Random(seed)
    x = noise(*(rng.randint(1, 24) for _ in range(rng.randint(1, 4))), dtype=rng.choice(["f4", "f4", "f8", "u1", "i1"]))
    axes = rng.sample(range(x.ndim), rng.randint(1, min(3, x.ndim)))
    sizes = [rng.randint(1, 37) for _ in axes]
    coordinates = rng.choice(
        ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"]
    )
    shared = {"mode": rng.choice(["linear", "cubic"]), "antialias": rng.randint(0, 1), "axes": axes}
    shared.update(exclude_outside=rng.randint(0, 1), cubic_coeff_a=rng.choice([-0.5, -0.75]))
    node = helper.make_node("Resize", ["x", "", "", "s"], ["y"], coordinate_transformation_mode=coordinates, **shared)
    (expected,) = ReferenceEvaluator(node).run(None, {"x": x.astype("f8"), "s": np.array(sizes)})
    if x.dtype.kind != "f":
        expected = expected.clip(np.iinfo(x.dtype).min, np.iinfo(x.dtype).max).round()

    def same(actual, expected):  # the reference computes its cubic weights in float32
        if x.dtype.kind != "f":
            return assert_within_a_level(actual, expected)
        return np.testing.assert_allclose(actual, expected, atol=2e-5, strict=True)

    def function(x):
        return resize(x, sizes, coordinates=coordinates, **shared)

    assert check(function, x, expected=expected.astype(x.dtype), same=same).stats.steps == 1
    assert rc.verify(graph_of(function, x), backend="numpy")


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ({"mode": "nearest"}, {"coordinates": "asymmetric", "rounding": "floor"}),
        ({"mode": "nearest-exact"}, {"rounding": "round_prefer_ceil"}),
        ({"mode": "bilinear"}, {"mode": "linear"}),
        ({"mode": "bilinear", "align_corners": True}, {"mode": "linear", "coordinates": "align_corners"}),
        ({"mode": "bicubic"}, {"mode": "cubic"}),
        ({"mode": "trilinear"}, {"mode": "linear"}),
        ({"mode": "bilinear", "antialias": True}, {"mode": "linear", "antialias": True, "exclude_outside": True}),
        (
            {"mode": "bicubic", "antialias": True},
            {"mode": "cubic", "antialias": True, "exclude_outside": True, "cubic_coeff_a": -0.5},
        ),
    ],
)
def test_the_settings_that_match_torch(theirs, ours):
    torch = pytest.importorskip("torch")
    x, sizes = (
        (noise(2, 3, 5, 23, 31), (9, 50, 12)) if theirs["mode"] == "trilinear" else (noise(2, 3, 23, 31), (50, 12))
    )
    expected = torch.nn.functional.interpolate(torch.from_numpy(x).double(), sizes, **theirs).float().numpy()
    check(lambda x: resize(x, sizes, **ours), x, expected=expected, same=assert_close)


@pytest.mark.parametrize("sizes", [(50, 12), (9, 77)])
def test_the_settings_that_match_opencv_and_pillow(sizes):
    cv2, image = pytest.importorskip("cv2"), pytest.importorskip("PIL.Image")
    x, smooth = noise(23, 31), {"antialias": True, "exclude_outside": True}
    for expected, options in [
        (
            cv2.resize(x, sizes[::-1], interpolation=cv2.INTER_NEAREST),
            {"coordinates": "asymmetric", "rounding": "floor"},
        ),
        (cv2.resize(x, sizes[::-1], interpolation=cv2.INTER_LINEAR), {"mode": "linear"}),
        (cv2.resize(x, sizes[::-1], interpolation=cv2.INTER_CUBIC), {"mode": "cubic"}),
        (image.fromarray(x).resize(sizes[::-1], image.BILINEAR), {"mode": "linear", **smooth}),
        (image.fromarray(x).resize(sizes[::-1], image.BICUBIC), {"mode": "cubic", "cubic_coeff_a": -0.5, **smooth}),
    ]:
        np.testing.assert_allclose(resize(x, sizes, **options), expected, atol=1e-4)


@pytest.mark.parametrize(("mode", "order"), [("nearest", 0), ("nearest_round", 0), ("linear", 1)])
def test_interp3d_against_scipy(mode, order):
    ndimage = pytest.importorskip("scipy.ndimage")
    x, sizes, scale, offset = noise(1, 1, 5, 6, 7), (8, 4, 19), (0.75, 1.5, 0.375), (-0.5, 0.25, 0)
    places = np.meshgrid(*(np.arange(n) * s + o for n, s, o in zip(sizes, scale, offset, strict=True)), indexing="ij")
    places = {"nearest": np.floor(places), "nearest_round": np.ceil(np.subtract(places, 0.5))}.get(mode, places)
    expected = ndimage.map_coordinates(x[0, 0], places, order=order, mode="nearest")[None, None]
    check(lambda x: interp3d(x, sizes, mode=mode, scale=scale, offset=offset), x, expected=expected, same=assert_close)


@pytest.mark.parametrize("side", [4, 1000])
def test_doubling_a_volume_by_nearest_is_one_region(side):
    for function in (lambda x: resize(x, scales=(2, 2, 2))), (lambda x: interp3d(x, [2 * side] * 3)):
        plan = rc.compile(graph_of(function, phantom(1, 2, side, side, side)))
        assert (plan._program.steps[0].kind, plan.stats.regions) == ("raster", 1)


@pytest.mark.parametrize("mode", ["linear", "cubic"])
def test_stages_are_separable_and_meet_in_a_tile(mode):
    graph = graph_of(lambda x: resize(x, (97, 211, 223), mode=mode), noise(2, 3, 61, 67, 71))
    plan = rc.compile(graph)
    (step,) = plan._program.steps
    taps = [sum(read.buffer in ("x0", *step.scratch) for read in nest.formula.reads) for nest in step.nests]
    assert taps == [2 if mode == "linear" else 4] * 3
    assert (plan.stats.arena_bytes, plan.stats.scratch_bytes < 200_000) == (0, True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sizes": 3, "mode": "area"}, "mode must be one of 'nearest', 'linear', 'cubic', got 'area'"),
        ({"sizes": 3, "coordinates": "corners"}, "got 'corners'"),
        ({}, "either sizes or scales"),
        ({"sizes": (1, 2, 3)}, "for each of the axes"),
        ({"sizes": -1}, "must not be negative"),
        ({"scales": 0}, "above 0"),
        ({"scales": float("nan")}, "finite number"),
        ({"sizes": 2**40}, "the limit is"),
    ],
)
def test_bad_attributes_are_refused(options, message):
    with pytest.raises(rc.RegioncError, match=message):
        resize(iota(2, 3), **options)
