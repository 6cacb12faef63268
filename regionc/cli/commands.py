"""The commands `plan`, `run` and `verify`."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

import click

from regionc.api.plan import BACKENDS, Plan, compile, load_plan
from regionc.api.verify import verify
from regionc.cli.sources import read_inputs, read_shapes, read_source
from regionc.cli.terminal import printable, showing_progress
from regionc.errors import RegioncError
from regionc.plan.files import replacing, write_npz
from regionc.regions.limits import Limits
from regionc.report.summary import summary

_source = click.argument("source")
_shape = click.option("--shape", multiple=True, metavar="NAME=1,3,224,224", help="Bind an ONNX input's dynamic axes.")
_input = click.option("--input", "input_", multiple=True, metavar="NAME=FILE.npy", help="An input array.")
_file = click.Path(dir_okay=False, path_type=Path)


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="regionc")
def regionc() -> None:
    """Compile tensor graphs into fused, strided copies.

    SOURCE is model.onnx, file.py:name (a Graph, or a function that returns one) or plan.json.
    """


@regionc.command("plan")
@_source
@click.option("-o", "--output", type=_file, help="Write the plan here and not to standard output.")
@click.option("--flat", is_flag=True, help="Use plain 3D Regions, with no repeats.")
@click.option("--no-fuse", is_flag=True, help="Give each op its own step.")
@_shape
def plan_command(source: str, output: Path | None, flat: bool, no_fuse: bool, shape: tuple[str, ...]) -> int:
    """Write SOURCE's plan as JSON, and a summary to standard error."""
    _protect(output, [] if source.lower().endswith(".json") else [source, source.rpartition(":")[0]])
    with showing_progress():
        graph = read_source(source, read_shapes(shape), {})
        if isinstance(graph, Plan):
            if flat or no_fuse:
                raise RegioncError(f"--flat and --no-fuse need a graph or a model, and {source} is already a plan")
            plan, table = graph, summary({"plan": graph._program}, None)
        else:
            plan = compile(graph, fuse=not no_fuse, limits=Limits(repeats=0 if flat else None))
            unfused, fused = (plan if fuse != no_fuse else compile(graph, fuse=fuse) for fuse in (False, True))
            table = summary({"before fusion": unfused._program, "after fusion": fused._program}, graph)
    if output is None:
        click.echo(plan.to_json(), nl=False)
    else:
        plan.save(output)
    click.echo(table, err=True)
    return 0


@regionc.command("run")
@_source
@_input
@click.option("-o", "--output", type=_file, required=True, help="The .npz file for the outputs.")
@click.option("--backend", type=click.Choice(BACKENDS), default="native", show_default=True)
@click.option("--threads", type=int, help="By default, one for each processor.")
@_shape
def run_command(
    source: str,
    input_: tuple[str, ...],
    output: Path,
    backend: str,
    threads: int | None,
    shape: tuple[str, ...],
) -> int:
    """Run SOURCE on .npy inputs."""
    _protect(output, [source, source.rpartition(":")[0], *(option.partition("=")[2] for option in input_)])
    with showing_progress():
        inputs = read_inputs(input_)
        graph = read_source(source, read_shapes(shape), inputs)
        plan = graph if isinstance(graph, Plan) else compile(graph)
        results = plan.run(inputs, backend=backend, threads=threads)
    with replacing(output) as file:
        write_npz(file, results)
    for name, array in results.items():
        click.echo(printable(f"{name}: {array.dtype}{list(array.shape)} in {output}"), err=True)
    return 0


@regionc.command("verify")
@_source
@click.option("--plan", "plan_path", type=_file, help="Check this plan, and not a fresh one.")
@_input
@_shape
def verify_command(source: str, plan_path: Path | None, input_: tuple[str, ...], shape: tuple[str, ...]) -> int:
    """Check SOURCE's plan on each executor. Inputs that are not given are random."""
    with showing_progress():
        inputs = read_inputs(input_)
        graph = read_source(source, read_shapes(shape), inputs)
        if isinstance(graph, Plan):
            raise RegioncError(f"a plan is verified against its graph: regionc verify MODEL --plan {source}")
        report = verify(graph, load_plan(plan_path) if plan_path else None, inputs)
    click.echo("\n".join(map(printable, str(report).split("\n"))))
    return 0 if report.ok else 1


def _protect(output: Path | None, sources: list[str]) -> None:
    for source in sources:
        if output and output.is_file() and Path(source).is_file() and output.samefile(source):
            raise RegioncError(f"-o would overwrite {source}, which the command reads; choose another name")


def main(args: Sequence[str] | None = None) -> NoReturn:
    try:
        sys.exit(regionc.main(args, "regionc", standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
    except click.UsageError as error:
        _complain(f"{error.format_message()} See '{error.ctx.command_path if error.ctx else 'regionc'} --help'.")
    except RegioncError as error:
        _complain(str(error))
    except OSError as error:
        _complain(f"cannot write the result: {error.strerror}")
    except click.Abort:
        sys.exit(130)
    sys.exit(2)


def _complain(message: str) -> None:
    click.echo(f"regionc: error: {printable(message)}", err=True)
