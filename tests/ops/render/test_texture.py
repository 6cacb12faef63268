import numpy as np
import pytest

import regionc as rc
from regionc.render import mipmaps, texture, texture_grad
from tests.support import BACKENDS, assert_close, check, graph_of, noise

FILTERS = ["nearest", "linear", "linear-mipmap-nearest", "linear-mipmap-linear"]
BOUNDARIES = ["clamp", "wrap", "mirror", "zero"]


def opengl(gl, tex, uv, level, filter, boundary):
    """Samples of one RGBA texture or cube, with OpenGL's own mipmaps."""
    import moderngl

    is_cube = tex.ndim == 4
    source = (gl.texture_cube if is_cube else gl.texture)(tex.shape[-3:-1][::-1], 4, tex.tobytes(), dtype="f4")
    source.build_mipmaps()
    source.filter = (moderngl.NEAREST,) * 2 if filter == "nearest" else (moderngl.LINEAR_MIPMAP_LINEAR, moderngl.LINEAR)
    if not is_cube:
        source.repeat_x = source.repeat_y = boundary == "wrap"
    source.use(0)
    sampler, swizzle = ("samplerCube", "xyz") if is_cube else ("sampler2D", "xy")
    body = f"uniform {sampler} t; in vec4 a; out vec4 c; void main() {{ c = textureLod(t, a.{swizzle}, a.w); }}"
    program = gl.program(vertex_shader=f"#version 330\n{body}", varyings=["c"])
    points = np.zeros((*uv.shape[:-1], 4), "f4")
    points[..., : uv.shape[-1]], points[..., 3] = uv, level
    gl.simple_framebuffer((1, 1)).use()
    result = gl.buffer(reserve=points.nbytes)
    gl.vertex_array(program, gl.buffer(points.tobytes()), "a").transform(result, moderngl.POINTS)
    return np.frombuffer(result.read(), "f4").reshape(points.shape)


def within_1e_5(actual, expected):
    np.testing.assert_allclose(actual, expected, 0, 1e-5, strict=True)


@pytest.mark.parametrize("filter", FILTERS)
@pytest.mark.parametrize(("shape", "boundary"), [((16, 8), "clamp"), ((16, 8), "wrap"), ((6, 8, 8), "clamp")])
def test_samples_agree_with_opengl(gl, shape, boundary, filter):
    tex, uv = np.random.default_rng(0).random((1, *shape, 4), "f4"), noise(1, 40, 50, len(shape))
    bias = np.random.default_rng(1).uniform(-1, 5, (1, 40, 50)).astype("f4")
    level = {"linear-mipmap-linear": bias, "linear-mipmap-nearest": np.floor(bias)}.get(filter, 0)
    expected = opengl(gl, tex[0], uv, level, filter, boundary)
    check(
        lambda t, uv, b: texture(t, uv, filter=filter, boundary=boundary, bias=b),
        tex,
        uv,
        bias,
        expected=expected,
        same=within_1e_5,
    )


@pytest.mark.parametrize("filter", FILTERS[:2])
@pytest.mark.parametrize(
    ("boundary", "mode"), [("clamp", "edge"), ("wrap", "wrap"), ("mirror", "symmetric"), ("zero", "constant")]
)
def test_boundaries_against_a_padded_texture_in_scipy(filter, boundary, mode):
    from scipy.ndimage import map_coordinates

    tex, uv = noise(2, 5, 7, 3), noise(2, 9, 33, 2, seed=1)
    padded = np.pad(tex, [(0, 0), (40, 40), (40, 40), (0, 0)], mode)
    places = np.moveaxis(uv.astype("f8")[..., ::-1] * (5, 7) + 39.5, -1, 1)
    planes = [
        [map_coordinates(padded[n, ..., c], places[n], order=FILTERS.index(filter)) for c in range(3)] for n in range(2)
    ]
    expected = np.moveaxis(planes, 1, -1)
    plan = check(
        lambda t, uv: texture(t, uv, filter=filter, boundary=boundary), tex, uv, expected=expected, same=within_1e_5
    )
    assert plan.stats.steps == 1


@pytest.mark.parametrize("boundary", BOUNDARIES)
@pytest.mark.parametrize("sides", [(1, 2), (3, 1)])
def test_a_texture_as_thin_as_a_cell_has_its_meaning(sides, boundary):
    tex, uv = noise(1, *sides, 2), np.round(noise(1, 7, 40, 2, seed=1) * 12) / 12
    assert rc.verify(graph_of(lambda *args: texture(*args, boundary=boundary), tex, uv), inputs={"x0": tex, "x1": uv})


@pytest.mark.parametrize("sides", [(1, 3), (5, 7)])
def test_a_small_wrapped_texture_with_many_samples_gives_the_same_from_a_copy(sides):
    def wrapped(tex, uv):
        return texture(tex, uv, boundary="wrap")

    tex, uv = noise(2, *sides, 3), noise(2, 100, 90, 2, seed=1)
    halves = np.concatenate([wrapped(tex, uv[:, :50]), wrapped(tex, uv[:, 50:])], 1)
    assert check(wrapped, tex, uv, expected=halves).stats.arena_bytes


def test_zero_does_not_leak_between_the_textures_of_a_batch():
    tex = np.array([[10, 20], [30, 50]], "f4").reshape(2, 1, 2, 1)
    uv = np.broadcast_to(np.array([[u, 0.5] for u in (0, 0.25, 0.5, 1)], "f4"), (2, 1, 4, 2))
    assert texture(tex, uv, boundary="zero").ravel().tolist() == [5, 10, 15, 10, 15, 30, 40, 25]


@pytest.mark.parametrize("cube", [False, True])
def test_the_level_is_that_of_the_largest_singular_value(cube):
    tex = np.zeros((1, *[6] * cube, 16, 16, 1), "f4")
    mips = [np.full_like(level, k) for k, level in enumerate(mipmaps(tex), 1)]
    uv, slopes = noise(1, 6, 7, 2 + cube), noise(1, 6, 7, 2 + cube, 2, seed=1) * 0.2
    jacobian = slopes.astype("f8")
    if cube:  # by finite differences of the projection; which sign and order a face gives u and v changes nothing

        def project(d):
            major = np.abs(uv).argmax(-1)[..., None]
            return np.take_along_axis(d, (major + np.array([1, 2])) % 3, -1) / np.take_along_axis(d, major, -1) / 2

        jacobian = np.stack(
            [(project(uv + 1e-6 * jacobian[..., k]) - project(uv.astype("f8"))) * 1e6 for k in (0, 1)], -1
        )
    expected = (np.log2(np.linalg.norm(16 * jacobian, 2, (-2, -1))) + 0.25).clip(0, 4)[..., None]

    def function(tex, uv, uv_da):
        return texture(tex, uv, filter="linear-mipmap-linear", mips=mips, uv_da=uv_da, bias=0.25)

    operands = tex, uv, slopes.reshape(1, 6, 7, -1)
    check(
        function,
        *operands,
        expected=expected.astype("f4"),
        same=lambda a, e: np.testing.assert_allclose(a, e, atol=1e-4),
    )
    assert rc.verify(graph_of(function, *operands))


def test_the_chain_of_mipmaps():
    assert [level.shape[1:3] for level in mipmaps(noise(1, 2, 12, 1))] == [(1, 6), (1, 3)]
    assert mipmaps(noise(1, 3, 4, 1)) == ()
    assert mipmaps(np.arange(8).reshape(1, 2, 4, 1))[0].ravel().tolist() == [2.5, 4.5]


MODES = [
    *(((2, 5, 7, 3), boundary) for boundary in BOUNDARIES),
    ((1, 1, 1, 4), "wrap"),
    ((1, 6, 4, 4, 2), "clamp"),
    ((2, 6, 1, 1, 1), "clamp"),
]


@pytest.mark.parametrize("filter", FILTERS[:2])
@pytest.mark.parametrize(("shape", "boundary"), MODES)
def test_the_gradient_is_the_adjoint(shape, boundary, filter):
    options = {"filter": filter, "boundary": boundary}
    tex, uv, grad = noise(*shape), noise(2, 9, 11, len(shape) - 2, seed=1), noise(2, 9, 11, shape[-1], seed=2)
    uv[0, 0, :3, 0] = np.nan, np.inf, -np.inf
    forward = np.vdot(texture(tex, uv, **options).astype("f8"), grad)
    assert np.vdot(texture_grad(grad, uv, shape, **options).astype("f8"), tex) == pytest.approx(forward, abs=1e-3)
    assert rc.verify(graph_of(lambda t, uv: texture_grad(texture(t, uv, **options), uv, shape, **options), tex, uv))


@pytest.mark.parametrize("filter", [*FILTERS[:2], FILTERS[3]])
@pytest.mark.parametrize(("shape", "boundary"), [*(((1, 4, 8, 3), b) for b in BOUNDARIES), ((1, 6, 4, 4, 3), "clamp")])
def test_wild_coordinates_stay_in_bounds_and_non_finite_ones_give_0(shape, boundary, filter):
    values = np.array([0, 1, -1e-45, 1e9, -3e38, 3e38, np.inf, np.nan], "f4")
    rng, axes = np.random.default_rng(0), len(shape) - 2
    uv, uv_da = rng.choice(values, (1, 20, 20, axes)), rng.choice(values, (1, 20, 20, 2 * axes))
    result = texture(np.ones(shape, "f4"), uv, filter=filter, boundary=boundary, uv_da=uv_da)
    assert not result[~np.isfinite(uv).all(-1)].any()
    assert ((result >= 0) & (result <= 1.00001)).all()


def lattice(rows, columns):
    v, u = np.meshgrid((np.asarray(rows) + 0.5) / 16, (np.asarray(columns) + 0.5) / 32, indexing="ij")
    return np.stack([u, v], -1)[None]


@pytest.mark.parametrize(
    ("uv", "boundary", "regions"),
    [
        (lattice(range(4, 12), range(8, 24)), "clamp", 1),
        (lattice(range(16), range(32))[:, ::-1].swapaxes(1, 2), "clamp", 1),
        (lattice(np.arange(48) / 3 - 1 / 3, np.arange(64) / 2 - 1 / 4), "clamp", 1),
        (lattice(range(48), range(-32, 64)), "wrap", 1),
        (lattice(range(-2, 16), range(32)), "zero", 2),
    ],
    ids=["crop", "turn", "zoom", "repeat", "border"],
)
def test_constant_nearest_coordinates_on_a_lattice_are_plain_regions(uv, boundary, regions):
    tex = noise(1, 32, 16, 3)
    expected = texture(tex.swapaxes(1, 2), uv, filter="nearest", boundary=boundary)[..., ::-1]
    plan = check(
        lambda t: texture(t.swapaxes(1, 2), uv, filter="nearest", boundary=boundary)[..., ::-1], tex, expected=expected
    )
    assert ([step.kind for step in plan._program.steps], plan.stats.regions) == (["raster"], regions)


@pytest.mark.parametrize(("boundary", "padding"), [("zero", "zeros"), ("clamp", "border"), ("mirror", "reflection")])
def test_samples_and_gradient_against_torch(boundary, padding):
    torch = pytest.importorskip("torch")
    tex, uv, grad = noise(2, 5, 7, 3), noise(2, 9, 11, 2, seed=1), noise(2, 9, 11, 3, seed=2)
    source = torch.tensor(tex, requires_grad=True)
    sampled = torch.nn.functional.grid_sample(
        source.permute(0, 3, 1, 2), torch.tensor(2 * uv - 1), "bilinear", padding, False
    )
    sampled.permute(0, 2, 3, 1).backward(torch.tensor(grad))
    within_1e_5(texture(tex, uv, boundary=boundary), sampled.permute(0, 2, 3, 1).detach().numpy())
    assert_close(texture_grad(grad, uv, tex.shape, boundary=boundary) + 10, source.grad.numpy() + 10)


@pytest.mark.parametrize(
    ("shape", "options", "message"),
    [
        ((3, 4, 4, 1), {}, r"uv as numbers of shape \[3, H, W, 2\]"),
        ((1, 6, 4, 4, 1), {}, "directions"),
        ((1, 0, 4, 1), {}, "that has texels"),
        ((1, 4, 4, 1), {"filter": "cubic"}, "got 'cubic'"),
        ((1, 4, 4, 1), {"filter": FILTERS[2]}, "needs uv_da or bias"),
        ((1, 4, 4, 1), {"filter": FILTERS[2], "bias": 1, "mips": [noise(1, 3, 3, 1)]}, r"\(1, 2, 2, 1\)"),
    ],
)
def test_bad_operands_are_refused(shape, options, message):
    with pytest.raises(rc.RegioncError, match=message):
        texture(noise(*shape), noise(2, 3, 3, 2), **options)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("channels", [1, 3, 4, 5])
def test_past_an_edge_only_the_edge_texel_is_seen(backend, channels):
    tex = np.full((1, 3, 4, channels), np.nan, np.float32)
    tex[0, 0, -1] = np.arange(channels)
    uv = np.abs(noise(1, 9, 201, 2)) * np.float32([1, -1]) + np.float32([1, 0])
    result = rc.jit(rc.render.texture, backend=backend)(tex, uv)
    np.testing.assert_array_equal(result, np.broadcast_to(tex[0, 0, -1], result.shape))


@pytest.mark.parametrize("filter", [FILTERS[1], FILTERS[3]])
@pytest.mark.parametrize("boundary", [*BOUNDARIES, "cube"])
def test_a_texel_that_is_not_finite_spoils_no_sample_that_gives_it_no_weight(boundary, filter):
    uv = (np.stack(np.meshgrid(np.arange(4), np.arange(4)), -1)[None].astype("f4") + 0.5) / 4
    tex = image = noise(1, 4, 4, 3)
    image[0, 2, 1] = np.nan, np.inf, -np.inf
    if boundary == "cube":  # the face +Z
        uv = np.concatenate([(2 * uv - 1) * np.float32([1, -1]), np.ones_like(uv[..., :1])], -1)
        tex = np.where(np.arange(6).reshape(6, 1, 1, 1) == 4, image, np.nan)[None]

    def function(tex, uv, image):
        grad = texture_grad(image, uv, tex.shape, boundary=boundary)
        return texture(tex, uv, filter=filter, boundary=boundary, bias=0), grad[:, 4] if boundary == "cube" else grad

    check(function, tex, uv, image, expected=[image, image], same=assert_close)


@pytest.mark.parametrize("filter", FILTERS[:2])
@pytest.mark.parametrize("boundary", ["wrap", "mirror"])
def test_a_repeating_texture_is_the_same_far_away(boundary, filter):
    tex, rng = noise(1, 7, 1001, 1), np.random.default_rng(0)
    uv = rng.integers(0, 16, (1, 5, 9, 2)).astype("f4") / 8
    far = uv + rng.integers(-(2**18), 2**18, uv.shape).astype("f4") * 2

    def function(tex, uv):
        return texture(tex, uv, filter=filter, boundary=boundary)

    check(function, tex, far, expected=function(tex, uv), same=assert_close)
    check(lambda tex: function(tex, far[:, :1, :1]), tex, expected=function(tex, uv[:, :1, :1]), same=assert_close)
    assert rc.verify(graph_of(function, tex, far), inputs={"x0": tex, "x1": far * np.float32(1e9)})


@pytest.mark.parametrize("shape", [(1, 0, 4, 3), (1, 6, 4, 8, 3)])
def test_mipmaps_refuses_what_texture_refuses(shape):
    with pytest.raises(rc.RegioncError, match="that has texels"):
        mipmaps(noise(*shape))
