import io
import re
from pathlib import Path

import numpy as np
import pytest

import regionc as rc
from tests.op_samples import SAMPLES, sample
from tests.support import graph_of, iota

PAGE = (Path(__file__).parents[2] / "docs" / "architecture.md").read_text("utf-8")


def dumped(graph, **options):
    plan = rc.compile(graph, dump=(file := io.StringIO()), **options)
    assert plan.to_json() == rc.compile(graph, **options).to_json()
    return file.getvalue()


def test_the_architecture_page_shows_the_real_passes_and_their_programs(capsys):
    exec(re.search(r"```python\n(.*?)```", PAGE, re.S)[1])
    printed = capsys.readouterr().out
    for_every_graph = re.findall(r"^\| `(\w+)` \| (?!Only for)[A-Z\[]", PAGE, re.M)
    assert re.findall(r"^after (\w+)", printed, re.M) == for_every_graph
    listings = re.findall(r"```text\n((?:the graph|after ).*?)```", PAGE, re.S)
    assert len(listings) == 4
    for listing in listings:
        assert f"{listing}\n" in printed


@pytest.mark.parametrize("name", SAMPLES)
def test_every_kind_of_op_can_be_printed(name):
    graph, _ = sample(name)
    assembled = dumped(graph).partition("after assemble")[2].partition("after schedule")[0]
    assert assembled.count("\n  step ") == rc.compile(graph).stats.steps


def test_the_printed_regions_copy_what_numpy_does():
    def function(x):
        return np.concatenate([x.T[::-1], x[:, 1:].reshape(-1, 4)[:2]])

    x = iota(4, 5)
    text = dumped(graph_of(function, x), limits=rc.Limits(size=3)).partition("after fit")[2]
    names = {"x0": x.ravel(), "y0": np.full(function(x).size, -1)}
    for loops, assignment in re.findall(r"(?:for (.*)|once): (y0\[.*)", text):
        counts = dict(re.findall(r"(\w+) < (\d+)", loops))
        for point in np.ndindex(*map(int, counts.values())):
            exec(assignment, names | dict(zip(counts, point, strict=True)))
    assert names["y0"].tolist() == function(x).ravel().tolist()


def test_names_cannot_control_the_terminal():
    graph = rc.Graph()
    graph.output("y\n", graph.input("\x1b[2J", 3)[::-1])
    assert "\x1b" not in (text := dumped(graph))
    assert r"y\n[i0] = \x1b[2J[2 - i0]" in text


def test_dump_must_be_a_file():
    with pytest.raises(rc.RegioncError, match="open text file"):
        rc.compile(graph_of(np.flip, iota(3)), dump=True)
