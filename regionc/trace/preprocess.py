"""The stages from a camera frame to a network's tensor, set once and run as one plan."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from regionc.api import Plan
from regionc.graph.arguments import one_of
from regionc.graph.dispatch import called_as
from regionc.graph.graph import Graph
from regionc.ops.image import colour, geometry
from regionc.ops.image.formats import PACKED, format_of
from regionc.trace.jit import jit


class Preprocess:
    """Convert from `src` to `dst`, resize to `size`, rotate, flip, and make a tensor, in that order.

    A stage whose arguments are left out is skipped. Any of `mean`, `scale` and `layout` asks for the tensor, with
    0, 1 and NCHW for those not given; without them the result is a uint8 image. It compiles for each frame size.
    """

    def __init__(
        self,
        src: str,
        dst: str,
        size: Sequence[int] | None = None,
        rotate: int = 0,
        flip: str | None = None,
        mean: float | Sequence[float] | None = None,
        scale: float | Sequence[float] | None = None,
        layout: str | None = None,
        *,
        mode: str = "linear",
        matrix: str = "bt601",
        full_range: bool = False,
        backend: str = "native",
        threads: int | None = None,
    ) -> None:
        self._arguments = src, dst, size, rotate, flip, mean, scale, layout
        self._options: dict[str, Any] = {
            "mode": mode,
            "matrix": matrix,
            "full_range": full_range,
            "backend": backend,
            "threads": threads,
        }
        with called_as("Preprocess"):
            source, target = format_of(src, "src"), format_of(dst, "dst", PACKED)
            box = None if size is None else geometry.size_of(size)
            degrees = 90 * geometry.turns_of(rotate)
            one_of(mode, "mode", geometry.MODES)
            one_of(str(matrix).lower(), "matrix", colour.MATRICES)
            direction = None if flip is None else one_of(flip, "flip", geometry.DIRECTIONS)
            axes = one_of("NCHW" if layout is None else layout, "layout", ["NCHW", "NHWC"])
            channels = min(3, len(PACKED[target]))
            offsets = geometry.per_channel(0 if mean is None else mean, channels, "mean").copy()
            factors = geometry.per_channel(1 if scale is None else scale, channels, "scale").copy()
        wants_tensor = any(value is not None for value in (mean, scale, layout))

        def stages(frame: Any) -> Any:
            image = colour.convert(frame, source, target, matrix=matrix, full_range=full_range)
            # With its channel axis, a batch of grey images cannot be taken for one image of a few channels.
            image = image[..., None] if target == "gray" else image
            image = image if box is None else geometry.resize(image, box, mode=mode)
            image = geometry.rotate(image, degrees) if degrees else image
            image = image if direction is None else geometry.flip(image, direction)
            if wants_tensor:
                return geometry.to_tensor(image, offsets, factors, layout=axes)
            return image[..., 0] if target == "gray" else image

        self._jitted = jit(stages, backend=backend, threads=threads)

    def __call__(self, frame: Any, out: Any = None) -> Any:
        """`frame` is an array, or a tuple of YUV planes. Given Tensors, it adds its stages to their graph."""
        return self._jitted(frame, out=out)

    def plan(self, frame: Any) -> Plan:
        """The plan that runs for frames like this one."""
        plan: Plan = self._jitted.plan(frame)
        return plan

    def graph(self, frame: Any) -> Graph:
        return self._jitted.graph(frame)

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(Preprocess, **self._options), self._arguments
