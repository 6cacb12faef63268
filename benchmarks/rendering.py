"""Time regionc against its peers on texture sampling and rasterizing. The meshes need Mesa's EGL and llvmpipe."""

import os
from dataclasses import replace
from functools import cache, partial

import cv2
import numpy as np
from contestants import THREADS
from table import Case

import regionc as rc

os.environ.update(LIBGL_ALWAYS_SOFTWARE="1", LP_NUM_THREADS=str(THREADS))
cv2.setNumThreads(THREADS)

BORDERS = {
    "clamp": cv2.BORDER_REPLICATE,
    "wrap": cv2.BORDER_WRAP,
    "mirror": cv2.BORDER_REFLECT,
    "zero": cv2.BORDER_CONSTANT,
}


def remapping(odd, *, channels=4, side=512, boundary="clamp", is_smooth=True):
    """A million samples of a texture, with OpenCV as the peer."""
    (rows, columns), (height, width) = ((side - 3, side + 9), (1021, 1031)) if odd else ((side, side), (1024, 1024))
    rng = np.random.default_rng(0)
    tex = rng.random((1, rows, columns, channels), np.float32)
    y, x = np.meshgrid(np.linspace(0, 1, height), np.linspace(0, 1, width), indexing="ij")
    uv = np.stack([0.8 * x + 0.15 * y + 0.03 * np.sin(9 * y), 0.8 * y + 0.1 * x + 0.03 * np.cos(7 * x)], -1)
    uv = (uv if is_smooth else rng.random(uv.shape))[None].astype(np.float32)

    def in_opencv():
        places, shape = (uv[0] * (columns, rows) - 0.5).astype(np.float32), (1, height, width, channels)
        return lambda: cv2.remap(tex[0], places, None, cv2.INTER_LINEAR, borderMode=BORDERS[boundary]).reshape(shape)

    ours = rc.jit(partial(rc.render.texture, boundary=boundary), threads=THREADS)
    # OpenCV may round its coordinates to 1/32 of a texel.
    return Case(ours, (tex, uv), {"OpenCV": in_opencv}, lambda theirs, ours: np.abs(theirs - ours).max() < 0.04)


def texture(odd):
    case = remapping(odd)
    tex, uv = case.arguments

    def in_torch():
        import torch

        torch.set_num_threads(THREADS)
        source, grid = torch.from_numpy(tex).permute(0, 3, 1, 2).contiguous(), torch.from_numpy(2 * uv - 1)
        return lambda: torch.nn.functional.grid_sample(source, grid, "bilinear", "border", False).permute(0, 2, 3, 1)

    return replace(case, peers={"torch": in_torch, **case.peers})


def sphere(rings, segments):
    """Clip positions and triangles of a tilted sphere that fills the view."""
    polar, around = np.meshgrid(
        np.linspace(0, np.pi, rings + 1), np.linspace(0, 2 * np.pi, segments + 1), indexing="ij"
    )
    x, y, z = np.sin(polar) * np.cos(around), np.cos(polar), np.sin(polar) * np.sin(around)
    y, z = 0.8 * y - 0.6 * z, 0.6 * y + 0.8 * z
    positions = np.stack([2.8 * x, 2.8 * y, 2 * z, z + 3], -1).reshape(1, -1, 4).astype(np.float32)
    index = np.arange(positions.shape[1], dtype=np.int32).reshape(polar.shape)
    a, b, c, d = index[:-1, :-1], index[:-1, 1:], index[1:, :-1], index[1:, 1:]
    return positions, np.stack([a, b, c, b, d, c], -1).reshape(-1, 3)


@cache
def opengl():
    import moderngl

    context = moderngl.create_context(standalone=True, backend="egl")
    if "llvmpipe" not in (renderer := context.info["GL_RENDERER"]):
        raise RuntimeError(f"the peer is Mesa's llvmpipe, but EGL gave {renderer}")
    context.enable_only(moderngl.DEPTH_TEST)
    context.depth_func = "<="
    return context


def mesh(rings, odd):
    size = (1021, 1031) if odd else (1024, 1024)
    positions, triangles = sphere(rings + odd, rings + 2 * odd)

    def llvmpipe():
        gl = opengl()
        program = gl.program(
            "#version 330\nin vec4 p; void main() { gl_Position = p; }",
            "#version 330\nout vec4 c; void main() { c = vec4(0, 0, 2 * gl_FragCoord.z - 1, gl_PrimitiveID + 1); }",
        )
        target = gl.framebuffer(gl.texture(size[::-1], 4, dtype="f4"), gl.depth_renderbuffer(size[::-1]))
        array = gl.vertex_array(program, gl.buffer(positions), "p", index_buffer=gl.buffer(triangles))
        result = np.empty((1, *size, 4), np.float32)

        def draw():
            target.use()
            target.clear(0, 0, 0, 0)
            array.render()
            target.read_into(result, components=4, dtype="f4")
            return result

        return draw

    ours = rc.jit(lambda positions, triangles: rc.render.rasterize(positions, triangles, size), threads=THREADS)
    return Case(
        ours, (positions, triangles), {"llvmpipe": llvmpipe}, lambda a, b: (a[..., 3] == b[..., 3]).mean() > 0.99
    )


WORKLOADS = {"texture": texture, "mesh_2k": partial(mesh, 32), "mesh_200k": partial(mesh, 316)}
TEXTURES = {
    "texture_grey": partial(remapping, channels=1),
    "texture_two_channels": partial(remapping, channels=2),
    "texture_rgb": partial(remapping, channels=3),
    "texture_small": partial(remapping, side=64),
    "texture_large": partial(remapping, side=2048),
    "texture_random": partial(remapping, is_smooth=False),
    "texture_wrap": partial(remapping, boundary="wrap"),
    "texture_mirror": partial(remapping, boundary="mirror"),
    "texture_zero": partial(remapping, boundary="zero"),
}
