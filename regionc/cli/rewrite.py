"""`regionc rewrite`."""

import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

import click

from regionc.api import Plan
from regionc.cli import options
from regionc.cli.sources import has_external_data, protect, read_inputs, read_shapes, read_source
from regionc.cli.terminal import printable, say, showing_progress
from regionc.errors import RegioncError, import_extra
from regionc.plan.writing import MODEL, check_suffix, is_stream

if TYPE_CHECKING:
    from regionc.onnx.export.comparison import Agreement
    from regionc.onnx.export.rewrite import Rewritten


@click.command("rewrite")
@options.source
@click.option("-o", "--output", type=options.FILE, required=True, help="The model to write.")
@click.option("--max-rank", type=int, metavar="N", help="The most axes that a tensor inside the model may have.")
@click.option("--opset", type=int, metavar="N", help="[default: the model's own, or else 18]")
@options.shape
@options.input
def rewrite_command(
    source: str, output: Path, max_rank: int | None, opset: int | None, shape: tuple[str, ...], input_: tuple[str, ...]
) -> int:
    """Write SOURCE as an ONNX model with the fewest movement nodes.

    The model is written only if it passes ONNX's full check, and agrees with SOURCE in onnxruntime. The inputs for
    that are random, unless they are given.
    """
    import_extra("onnx", "onnx")
    from regionc.onnx.export.comparison import MismatchError, compare
    from regionc.onnx.export.models import data_path, is_too_large, save
    from regionc.onnx.export.rewrite import rewritten

    protect("-o", output, source, input_)
    check_suffix(output, MODEL)
    with showing_progress():
        inputs = read_inputs(input_)
        graph = read_source(source, read_shapes(shape), {}, None)
        if isinstance(graph, Plan):
            raise RegioncError(f"a plan has no nodes to write; give the model or the graph that {source} was made from")
        result = rewritten(graph, max_rank, opset)
        external = is_too_large(result.model) or (has_external_data(source) and not is_stream(output))
        if external and is_stream(output):
            raise RegioncError(f"cannot write {output}: a model above 2 GB needs a second file for its weights")
        if external:
            protect("-o", data_path(output), source, input_)
        with tempfile.TemporaryDirectory() as folder:
            save(result.model, Path(folder) / "model.onnx", external=external)
            try:
                agreement = compare(graph, result, Path(folder) / "model.onnx", inputs)
            except MismatchError as error:
                click.echo(printable(f"regionc: verification failed, and nothing was written: {error}"), err=True)
                return 1
        paths = save(result.model, output, external=external)

    _report(result, agreement)
    say(printable(f"wrote {' and '.join(map(str, reversed(paths)))}"))
    return 0


def _report(result: "Rewritten", agreement: "Agreement") -> None:
    say(f"{'':16}{'before':>8}{'after':>8}")
    titles = "nodes", "movement nodes", "highest rank"
    for title, before, after in zip(titles, result.before, result.after, strict=True):
        say(f"{title:16}{before:8,}{after:8,}")
    closeness = f"to {agreement.difference:.1e} of the largest value" if agreement.difference else "exactly"
    runs = "1 run" if agreement.trials == 1 else f"{agreement.trials} runs"
    say(f"passes ONNX's full check, and agrees with {agreement.reference} {closeness} in {runs} of onnxruntime")
    if result.caveat:
        say(printable(f"note: {result.caveat}"))
