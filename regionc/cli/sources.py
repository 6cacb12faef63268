"""Reading what the command line names: models, Python files, plans and arrays."""

import os
import runpy
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import redirect_stdout, suppress
from itertools import chain
from pathlib import Path

import numpy as np

from regionc.api import Plan, load_plan
from regionc.api.named import axes_of, shapes_of
from regionc.cli.sizes import with_shapes
from regionc.errors import RegioncError, import_extra
from regionc.externs.onnx_checks import external_tensors
from regionc.graph.graph import Graph
from regionc.ir.types import Array, Shape
from regionc.onnx import from_onnx
from regionc.plan.files import NUMPY_FILE_ERRORS, archive_path
from regionc.regions.extent import named


def read_source(
    source: str, shapes: Mapping[str, Shape], inputs: Mapping[str, Array], lower: str | None
) -> Graph | Plan:
    """`shapes` turn named axes into numbers. Where they leave some open, the shapes of `inputs` complete them."""
    bound = {**shapes_in(inputs), **shapes}
    if is_model(source):
        if inputs and not shapes:
            # A model may give an input no rank, or one name to axes that differ. Only then do the inputs bind it.
            with suppress(RegioncError):
                graph = from_onnx(source, lower=lower or "all")
                axes = axes_of(graph)
                axes.sizes_for(shapes_of(inputs, axes))
                return graph
        return from_onnx(source, bound, lower=lower or "all")
    if lower:
        raise RegioncError(f"--lower chooses among the nodes of an ONNX model, and {source} is not one")
    read = _graph_or_plan(source)
    return with_shapes(read, bound, source) if shapes else read


def is_model(source: str) -> bool:
    return Path(source).suffix.lower() == ".onnx"


def shapes_in(inputs: Mapping[str, Array]) -> dict[str, Shape]:
    return {name: array.shape for name, array in inputs.items()}


def _graph_or_plan(source: str) -> Graph | Plan:
    if Path(source).suffix.lower() == ".json":
        return load_plan(source)
    file, _, name = source.rpartition(":")
    if not file.lower().endswith(".py"):
        raise RegioncError(f"SOURCE must be model.onnx, file.py:name or plan.json, got {source}")
    return _python_graph(Path(file), name)


def _python_graph(path: Path, name: str) -> Graph:
    if not path.is_file():
        raise RegioncError(f"cannot read {path}: no such file")
    sys.path.insert(0, str(path.resolve().parent))
    try:
        with redirect_stdout(sys.stderr):  # standard output is for the plan
            namespace = runpy.run_path(str(path), run_name=path.stem)
            value = namespace.get(name)
            graph = value() if callable(value) and not isinstance(value, Graph) else value
    except (Exception, SystemExit) as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        place = f"{path}, line {lines[-1]}" if lines else f"{path}:{name}"
        cause = error if isinstance(error, RegioncError) else f"{type(error).__name__}: {error}"
        raise RegioncError(f"{place}: {cause}") from None
    if not isinstance(graph, Graph):
        found = f"gives a {type(graph).__name__}" if name in namespace else "is not defined"
        raise RegioncError(f"{name!r} in {path} {found}; expected a Graph, or a function that returns one")
    return graph


def _pairs(options: Iterable[str], flag: str, example: str, is_value: Callable[[str], bool]) -> dict[str, str]:
    """A name may hold "=" too, so an option is split at the first one that a value follows."""
    pairs: dict[str, str] = {}
    for option in options:
        splits = [(option[:k], option[k + 1 :]) for k, char in enumerate(option) if k and char == "="]
        if not splits:
            raise RegioncError(f"{flag} takes the form {example}, got {option!r}")
        name, value = next((split for split in splits if is_value(split[1])), splits[0])
        if name in pairs:
            raise RegioncError(f"{flag} names {name!r} twice")
        pairs[name] = value
    return pairs


def read_shapes(options: Iterable[str]) -> dict[str, Shape]:
    shapes = {}
    for name, text in _pairs(options, "--shape", "x=1,3,224,224", lambda text: "=" not in text).items():
        try:
            extents = text.split(",") if text else ()
            shapes[name] = tuple(named(n.strip()) if n.strip().isidentifier() else int(n) for n in extents)
        except ValueError:
            raise RegioncError(
                f"--shape {name}: expected names or integers with commas between, got {text!r}"
            ) from None
    return shapes


def _input_paths(options: Iterable[str]) -> dict[str, str]:
    return _pairs(options, "--input", "x=x.npy", lambda text: os.path.exists(os.path.expanduser(text)))


def read_inputs(options: Iterable[str]) -> dict[str, Array]:
    inputs = {}
    for name, path in _input_paths(options).items():
        try:
            with Path(path).expanduser().open("rb") as file:
                inputs[name] = np.lib.format.read_array(file, allow_pickle=False)
        except NUMPY_FILE_ERRORS as error:
            cause = getattr(error, "strerror", None) or error
            raise RegioncError(f"cannot read input {name!r} from {path} ({cause}); write it with numpy.save") from None
    return inputs


def protect(flag: str, output: Path | None, source: str, inputs: Iterable[str] = ()) -> None:
    """Refuse to write over a file that the command reads."""
    if output is None or not os.path.isfile(output):
        return
    paths = [source, source.rpartition(":")[0], *map(os.path.expanduser, _input_paths(inputs).values())]
    files = chain(map(Path, paths), _data_files(Path(source)))
    if any(os.path.isfile(file) and output.samefile(file) for file in files):
        raise RegioncError(f"{flag} would overwrite {output}, which the command reads; choose another name")


def has_external_data(source: str) -> bool:
    return is_model(source) and any(_data_files(Path(source)))


def _data_files(source: Path) -> Iterator[Path]:
    """Those that hold a plan's constants or a model's weights."""
    with suppress(Exception):  # reading the source says what is wrong with it
        if source.suffix.lower() == ".json":
            yield archive_path(source)
        elif source.suffix.lower() == ".onnx":
            model = import_extra("onnx", "onnx").load(source, format="protobuf", load_external_data=False)
            entries = (entry for tensor in external_tensors(model) for entry in tensor.external_data)
            yield from {source.parent / entry.value for entry in entries if entry.key == "location"}
