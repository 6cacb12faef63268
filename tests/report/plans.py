"""Plans that the tests of the text and of the page share."""

import numpy as np

import regionc as rc
from tests.onnx.models import model
from tests.support import graph_of, iota, noise

NAMES = [
    "say \"hi\" & 'bye' \\",
    "</script><script>window.broken = 1</script><!--<script>",
    "<img src=x onerror='window.broken = 1'>",
    "*/ $data ${style} {0} %s",
    "[red]alert[/red]",
    "\x1b[31m\x00\n\r\u2028\u202e",
    "张量 מטריצה 🙂",
]
SHOWN = [*NAMES[:5], r"\x1b[31m\x00\n\r\u2028\u202e", NAMES[6]]


def named():
    """Each name is that of an input, and the start of those of an output and an op."""
    graph = rc.Graph()
    for name in NAMES:
        x = graph.input(name, (3, 4))
        graph._scope = f"{name} op"
        graph.output(f"{name} out", np.pad(x, 1))
    return rc.compile(graph)


def splats(positions, radii, colors, conics):
    count, *sorted_splats = rc.render.setup_splats(positions, radii, colors, conics, (8, 8))
    return rc.render.blend_splats(count, *sorted_splats, (8, 8))


def of_kind(kind):
    """A plan that has a step of that kind."""
    if kind == "call":
        text = """g (float[4, 6] x) => (float[6, 6] y, int64[2, ?] z) {
            [turn] t = Transpose(x)  [product] y = MatMul(t, x)  [find] z = NonZero(y) }"""
        return rc.compile(rc.from_onnx(model(text), lower="movement"))
    function, *arrays = {
        "raster": (np.transpose, iota(5, 7)),
        "compute": (lambda x: np.exp(x) / np.exp(x).sum(1, keepdims=True), noise(6, 9)),
        "scatter": (lambda x, i, u: rc.ops.scatter(x[::-1], i, u), iota(5, 3), iota(2, 3), iota(2, 3)),
        "kernel": (splats, noise(5, 4), iota(5), noise(5, 4), noise(5, 4)),
    }[kind]
    return rc.compile(graph_of(function, *arrays))


def reloaded(plan, folder):
    plan.save(folder / "plan.json")
    return rc.load_plan(folder / "plan.json")
