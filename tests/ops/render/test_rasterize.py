import numpy as np
import pytest
from scipy.spatial import Delaunay

import regionc as rc
from regionc.render import rasterize, rasterize_points
from tests.support import BACKENDS, assert_close, assert_same_bits, check, graph_of, noise


def opengl(gl, positions, triangles, colours, size, viewport):
    """Each pixel's interpolated colour and its triangle + 1."""
    import moderngl

    corners = np.hstack([positions, colours, np.zeros_like(colours[:, :1])])[triangles]
    corners[..., 7] = np.arange(1, len(triangles) + 1)[:, None]
    program = gl.program(
        vertex_shader="#version 330\nin vec4 p; in vec4 a; out vec3 v; flat out float k;"
        "void main() { gl_Position = p; v = a.xyz; k = a.w; }",
        fragment_shader="#version 330\nin vec3 v; flat in float k; out vec4 c; void main() { c = vec4(v, k); }",
    )
    target = gl.framebuffer(gl.texture(size[::-1], 4, dtype="f4"), gl.depth_renderbuffer(size[::-1]))
    target.use()
    target.clear(0, 0, 0, 0)
    target.viewport = viewport or (0, 0, *size[::-1])
    gl.enable_only(moderngl.DEPTH_TEST)
    gl.depth_func = "<="
    gl.vertex_array(program, gl.buffer(corners.tobytes()), "p", "a").render()
    whole = target.read((0, 0, *size[::-1]), components=4, dtype="f4")
    return np.frombuffer(whole, "f4").reshape(*size, 4)


def random_mesh(seed, count, clipped):
    rng = np.random.default_rng(seed)
    w = rng.uniform(-0.5 if clipped else 0.5, 2, (count, 1))
    positions = np.hstack([rng.uniform(-1, 1, (count, 3)) * (1.5 if clipped else w), w]).astype("f4")
    return positions, np.argsort(rng.random((count, count)))[:, :3]


@pytest.mark.parametrize("viewport", [None, (20, 9, 150, 101)])
@pytest.mark.parametrize("clipped", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_triangles_agree_with_opengl(gl, seed, clipped, viewport):
    (positions, triangles), colours, size = random_mesh(seed, 40, clipped), noise(40, 3), (193, 257)
    expected = opengl(gl, positions, triangles, colours, size, viewport)
    buffer, shaded = rasterize(positions[None], triangles, size, [colours], viewport=viewport)
    same = buffer[0, ..., 3] == expected[..., 3]
    assert same.mean() >= 0.998
    assert np.quantile(np.abs(shaded[0] - expected[..., :3])[same], 0.99) < 2e-3


@pytest.mark.parametrize("size", [(1, 1), (5, 3), (37, 70)])
@pytest.mark.parametrize("count", [3, 50])
def test_the_executors_agree_bit_for_bit_on_any_number_of_threads(size, count):
    meshes = [random_mesh(seed, count, clipped=seed) for seed in range(2)]
    inputs = {"x0": np.stack([positions for positions, _ in meshes]), "x1": meshes[0][1], "x2": noise(2, count, 5)}
    graph = graph_of(lambda p, t, a: rasterize(p, t, size, [a, a[0, :, :1]]), *inputs.values())
    plan = rc.compile(graph)
    assert [step.kind for step in plan._program.steps].count("kernel") == 1
    expected = plan.run(inputs, backend="numpy")
    for threads in 1, 3:
        for name, result in plan.run(inputs, threads=threads).items():
            assert_same_bits(result, expected[name])
    assert rc.verify(graph)


def flat(points, size, w=1.0):
    """Clip positions of points in pixels."""
    xy = np.asarray(points) / np.array(size[::-1]) * 2 - 1
    return (np.hstack([xy, np.zeros((len(xy), 1)), np.ones((len(xy), 1))]) * w).astype("f4")[None]


@pytest.mark.parametrize("order", [1, -1])
def test_a_shared_edge_belongs_to_one_triangle_in_either_winding(order):
    (buffer,) = rasterize(
        flat([(0, 0), (4, 0), (4, 4), (0, 4)], (4, 4)), np.array([[0, 1, 2], [0, 2, 3]])[:, ::order], (4, 4)
    )
    assert np.bincount(buffer[..., 3].astype(int).ravel()).tolist() == [0, 10, 6]


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("on_samples", [False, True])
@pytest.mark.parametrize("size", [(32, 64), (45, 31)])
def test_a_triangulation_covers_every_pixel_exactly_once(size, on_samples, backend):
    rng = np.random.default_rng(0)
    points = rng.random((150, 2)) * size[::-1]
    points = np.unique(np.floor(points) + 0.5, axis=0) if on_samples else points
    points = np.vstack([points, np.array([(-1, -1), (2, -1), (-1, 2), (2, 2)]) * size[::-1]])
    triangles = Delaunay(points).simplices
    positions = flat(points, size, 2.0 ** rng.integers(-2, 3, (len(points), 1)))
    # Each triangle is drawn alone, as one entry of a batch.
    draw = rc.jit(lambda corners: rasterize(corners, [[0, 1, 2]], size)[0], backend=backend)
    assert (draw(positions[0][triangles])[..., 3].sum(0) == 1).all()


def test_the_later_triangle_wins_a_tie_and_the_nearer_one_otherwise():
    corners = flat([(-9, -9), (30, -9), (-9, 30)], (4, 4))
    positions = np.concatenate([corners + np.array([0, 0, z, 0], "f4") for z in (0.3, 0.3, 0.5, -1.5)], 1)
    (buffer,) = rasterize(positions, np.arange(12).reshape(4, 3), (4, 4))
    assert (buffer[..., 2:] == np.array([0.3, 2], "f4")).all()


def test_hostile_geometry_draws_the_same_on_both_executors():
    rng = np.random.default_rng(0)
    values = np.array([0, 1, -1, 0.5, 1e-45, 1e-20, 3e38, -3e38, 1e9, np.inf, -np.inf, np.nan], "f4")
    positions, triangles = rng.choice(values, (3, 300, 4)), rng.integers(0, 300, (2000, 3))
    graph = graph_of(
        lambda p, t: (*rasterize(p, t, (9, 21)), *rasterize_points(p, p[..., 0], (9, 21))), positions, triangles
    )
    assert rc.verify(graph, inputs={"x0": positions, "x1": triangles})
    (buffer,) = rasterize(positions, triangles, (9, 21))
    assert np.isfinite(positions[0][triangles[buffer[0, ..., 3][buffer[0, ..., 3] > 0].astype(int) - 1]]).all()


def test_empty_meshes_give_the_background():
    def function(p, t):
        return *rasterize(p, t, (2, 3), [p[0]]), *rasterize_points(p, 1, (2, 3), None)

    check(function, noise(1, 0, 4), np.zeros((0, 3), int), expected=[np.zeros((1, 2, 3, 4), "f4")] * 3)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("bad", [3, -1])
def test_a_vertex_index_out_of_range_is_an_error(bad, backend):
    draw = rc.jit(lambda p, t: rasterize(p, t, (4, 4)), backend=backend)
    with pytest.raises(rc.RegioncError, match=f"rasterize_0: index {bad} is out of range; expected 0 to 2"):
        draw(noise(1, 3, 4), np.array([[0, 1, bad]]))
    with pytest.raises(rc.RegioncError, match=f"vertex index {bad} is out of range"):
        graph_of(lambda p: rasterize(p, [[0, 1, bad]], (4, 4)), noise(1, 3, 4))


def test_points_against_plain_loops():
    positions, radii, colours = noise(2, 60, 4) + np.array([0, 0, 0, 1], "f4"), np.abs(noise(60)) * 3, noise(60, 2)
    buffer, shaded = np.zeros((2, 19, 23, 4), "f4"), np.zeros((2, 19, 23, 2), "f4")
    for n, k, row, column in np.ndindex(2, 60, 19, 23):
        x, y, z, w = positions[n, k].tolist()
        offsets = column + 0.5 - (x / w + 1) * 23 / 2, row + 0.5 - (y / w + 1) * 19 / 2
        nearest = buffer[n, row, column, 2] if buffer[n, row, column, 3] else 1
        if w > 0 and -1 <= z / w <= nearest and all(-radii[k] <= offset < radii[k] for offset in offsets):
            buffer[n, row, column], shaded[n, row, column] = (0, 0, z / w, k + 1), colours[k]
    assert buffer.any()
    check(
        lambda *xs: rasterize_points(*xs[:2], (19, 23), xs[2:]),
        positions,
        radii,
        colours,
        expected=[buffer, shaded],
        same=assert_close,
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((noise(3, 4), [[0, 1, 2]], (4, 4)), r"positions as numbers of shape \[B, V, 4\], got float32\[3, 4\]"),
        ((noise(1, 3, 4), [[0.0, 1, 2]], (4, 4)), "triangles as integers"),
        ((noise(1, 3, 4), [[0, 1, 2]], (0, 4)), "each from 1 to 32768"),
        ((noise(1, 3, 4), [[0, 1, 2]], (4, 4), [noise(4, 2)]), r"shape \[3, C\] or \[1, 3, C\], got"),
        ((noise(1, 0, 4), [[0, 1, 2]], (4, 4)), "there are no vertices"),
    ],
)
def test_bad_operands_are_refused(arguments, message):
    with pytest.raises(rc.RegioncError, match=message):
        rasterize(*arguments)


def test_verify_asks_for_the_positions_of_a_large_mesh():
    positions, triangles = flat([(0, 0), (4, 0), (4, 4)], (512, 512)), np.tile([0, 1, 2], (600, 1))
    graph = graph_of(lambda x: rc.render.rasterize(x * 2, triangles, (512, 512)), positions)
    with pytest.raises(rc.RegioncError, match=r"rasterize_0 would take too long .* real values for 'x0'"):
        rc.verify(graph)
    assert rc.verify(graph, rc.compile(graph, fuse=False), {"x0": positions})
