"""A mipmapped, textured torus and floor in front of a cube-map sky, as one plan. Writes scene.png; needs Pillow."""

import numpy as np
from PIL import Image

import regionc as rc

HEIGHT, WIDTH, FOCAL, NEAR, FAR = 360, 640, 1.8, 0.1, 200


def patch(surface, rows, columns, repeats):
    """A surface over the unit square as vertices (x, y, z, u, v) and triangles."""
    s, t = np.meshgrid(np.linspace(0, 1, rows + 1), np.linspace(0, 1, columns + 1), indexing="ij")
    index = np.arange(s.size).reshape(s.shape)
    a, b, c, d = index[:-1, :-1], index[:-1, 1:], index[1:, :-1], index[1:, 1:]
    vertices = np.stack([*surface(s, t), s * repeats[0], t * repeats[1]], -1).reshape(-1, 5)
    return vertices, np.stack([a, b, c, b, d, c], -1).reshape(-1, 3)


def torus(s, t):
    ring = 1 + 0.38 * np.cos(2 * np.pi * t)
    x, y, z = ring * np.cos(2 * np.pi * s), 0.38 * np.sin(2 * np.pi * t), ring * np.sin(2 * np.pi * s)
    return x, 0.6 * y + 0.8 * z + 0.3, 0.6 * z - 0.8 * y + 4


def floor(s, t):
    return 160 * s - 80, np.full_like(s, -1.2), 160 * t - 10  # it starts behind the eye


(ring, ring_triangles), (ground, ground_triangles) = patch(torus, 96, 48, (8, 3)), patch(floor, 1, 1, (80, 80))
x, y, z, *uv = np.vstack([ring, ground]).T
triangles = np.vstack([ring_triangles, ground_triangles + len(ring)])
# Row 0 is Y = −1, so up is −Y.
depth = (z * (FAR + NEAR) - 2 * FAR * NEAR) / (FAR - NEAR)
positions = np.stack([FOCAL * x * HEIGHT / WIDTH, -FOCAL * y, depth, z], -1)[None]

squares = (np.indices((128, 128)) // 64).sum(0) % 2
checker = np.where(squares[None, ..., None], (0.93, 0.9, 0.82), (0.75, 0.25, 0.15))

across, down = np.meshgrid(*[(np.arange(64) + 0.5) / 32 - 1] * 2)
one = np.ones_like(down)
faces = [(one, -down, -across), (-one, -down, across), (across, one, down), (across, -one, -down)]
rays = np.array([*faces, (across, -down, one), (-across, -down, -one)]).transpose(0, 2, 3, 1)
rays /= np.linalg.norm(rays, axis=-1, keepdims=True)
sun = np.exp(60 * (rays @ (0.58, 0.3, 0.757) - 1))[..., None]
sky = ((0.85, 0.88, 0.95) - rays[..., 1:2].clip(0) * (1.1, 0.8, 0.2) + sun * (0.8, 0.6, 0.1))[None]

row, column = np.indices((HEIGHT, WIDTH))
view = np.stack([2 * column + 1 - WIDTH, HEIGHT - 2 * row - 1, np.full_like(row, FOCAL * HEIGHT)], -1)[None]


@rc.jit
def draw(positions, uv, checker, sky, view):
    buffer, uv = rc.render.rasterize(positions, triangles, (HEIGHT, WIDTH), [uv])

    def slope(axis):
        """The smaller of the differences with the two neighbours, as one of them may be another surface."""
        ahead, behind = np.roll(uv, -1, axis) - uv, uv - np.roll(uv, 1, axis)
        return np.where(abs(ahead) < abs(behind), ahead, behind)

    uv_da = np.stack([slope(2), slope(1)], -1).reshape(1, HEIGHT, WIDTH, 4)
    surface = rc.render.texture(checker, uv, filter="linear-mipmap-linear", boundary="wrap", uv_da=uv_da)
    colour = np.where(buffer[..., 3:] > 0, surface, rc.render.texture(sky, view))
    return np.rint(colour[0].clip(0, 1) * 255).astype(np.uint8)


operands = positions, np.stack(uv, -1), checker, sky, view
Image.fromarray(draw(*operands)).save("scene.png")
print("scene.png:", draw.plan(*operands).stats)
