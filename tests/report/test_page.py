"""The page, as headless Chromium runs it. `-m large` takes a full-size model, and `--report-model` a given one."""

import json
import random
import re
import runpy
from html.parser import HTMLParser
from itertools import count
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
import pytest

import regionc as rc
from regionc.report import page_data
from regionc.report.summary import format_bytes
from tests.report.browser import new_tab
from tests.report.plans import SHOWN, named, of_kind, reloaded
from tests.report.swin import swin
from tests.support import graph_of, iota, named_graph, phantom

WINDOWS = Path(__file__).parents[2] / "examples" / "windows.py"
SIZES = {"small": (2, 2, 16, 8), "full": (4, 6, 64, 60)}
FIRST = "#ops .row >> nth=0"


class Report(NamedTuple):
    graph: onnx.GraphProto
    plan: rc.Plan
    path: Path

    def nodes(self, *kinds):
        return [node for node in self.graph.node if node.op_type in kinds]

    @property
    def varying(self):
        """The tensors that depend on the values of an input."""
        names = {info.name for info in self.graph.input}
        for node in self.graph.node:
            if node.op_type != "Shape" and not names.isdisjoint(node.input):
                names.update(node.output)
        return names

    @property
    def intermediates(self):
        return {name: buffer for name, buffer in self.plan._program.tensors.items() if buffer.arena is not None}


@pytest.fixture(scope="module", params=["small", pytest.param("full", marks=pytest.mark.large)])
def report(request, tmp_path_factory):
    given = request.config.option.report_model
    proto = onnx.load(given) if given else swin(*SIZES[request.param])
    plan, path = rc.compile(rc.from_onnx(proto)), tmp_path_factory.mktemp("report") / "page.html"
    plan.explain().save(path)
    return Report(proto.graph, plan, path)


@pytest.fixture(scope="module")
def only_tab():
    with new_tab() as tab:
        yield tab


@pytest.fixture
def tab(only_tab):
    only_tab.errors.clear()
    yield only_tab
    assert not only_tab.errors


@pytest.fixture
def opened(tab, tmp_path):
    numbers = count()

    def open_page(plan, **window):
        plan.explain().save(path := tmp_path / f"page_{next(numbers)}.html")
        return tab.open(path, **window)

    return open_page


def first_found(tab, text):
    """The name and the tags of the first row."""
    tab.search(text)
    return tab.names(FIRST)[0], tab.texts(f"{FIRST} >> .tag")


def test_every_node_and_tensor_of_the_model_is_found_by_name(tab, report):
    graph = report.graph
    names = [item.name for item in (*graph.node, *graph.input, *graph.initializer)]
    names += [name for node in graph.node for name in node.output]
    page = tab.open(report.path).page
    assert set(names) <= set(page.evaluate("findable.filter((item) => item.verdict).map((item) => item.name)"))
    some = random.Random(0).sample(names, 200)
    assert page.evaluate("(names) => names.map((name) => items[search(name).items[0]].name)", some) == some


def test_a_node_that_was_folded_on_import_has_a_row_that_says_so(tab, report):
    varying = report.varying
    folded = [node.name for node in report.nodes("Transpose") if node.output[0] not in varying]
    tab.open(report.path)
    for name in folded[0], folded[-1]:
        assert first_found(tab, name) == (name, ["exact", "folded"])
        assert "Folded into a constant" in tab.texts(".item")[0]
    pad = report.nodes("Pad")[-1].name
    assert first_found(tab, pad) == (pad, ["exact", "free"])
    assert "Changes nothing" in tab.texts(".item")[0]


def test_an_exact_name_comes_first_and_is_marked(tab, report):
    tab.open(report.path)
    later = report.nodes("Exp")[0].name
    assert next(node.name for node in report.graph.node if node.name.startswith(later)) == f"{later}and"
    tensor = report.nodes("Softmax")[0].output[0]
    for name in later, tensor, report.nodes("Transpose")[0].name, report.graph.initializer[0].name:
        found, tags = first_found(tab, name)
        assert (found, tags[0]) == (name, "exact")
        assert tab.texts(".item > .top .name") == [name]
        assert len(tab.texts("#ops .exact")) == 1
    tab.search(tensor[:-1])
    assert tab.texts("#ops .exact") == []
    assert tab.texts("#op-count")[0].startswith("no exact name")


def test_the_peak_is_marked_and_lists_its_tensors_with_their_sizes(tab, report):
    steps, buffers = report.plan._program.steps, report.intermediates
    uses = {name: [k for k, step in enumerate(steps) if name in (*step.reads, *step.writes)] for name in buffers}
    live = [
        [buffers[name].type.nbytes for name, at in uses.items() if at[0] <= number <= at[-1]]
        for number in range(len(steps))
    ]
    peak = int(np.argmax(list(map(sum, live))))

    page = tab.open(report.path).page
    assert tab.texts("#marker") == [f"peak {format_bytes(sum(live[peak]))}"]
    chart, marker = (page.locator(selector).bounding_box() for selector in ("#arena", "#marker"))
    assert int((marker["x"] + marker["width"] / 2 - chart["x"]) / chart["width"] * len(steps)) == peak
    assert tab.texts("#peak .figure") == list(map(format_bytes, sorted(live[peak], reverse=True)))
    assert tab.is_in_view("#peak .live")
    page.click("#marker span")
    assert tab.texts("#detail h2") == [f"Step {peak}"]
    page.click("#peak .live")
    assert tab.texts(".item > .top .name")[0] in {name for node in report.graph.node for name in node.output}
    assert "at the peak" in tab.texts(".item")[0]


def test_the_suggested_not_fused_gives_the_stored_tensors(tab, report):
    page = tab.open(report.path).page
    page.click("#suggestions >> text=not fused")
    assert page.input_value("#search") == "not fused"
    assert tab.texts("#op-count") == [f"{len(report.intermediates):,} tensors"]
    assert set(tab.texts("#ops .tag")) == {"stored"}
    writers = sum(not report.intermediates.keys().isdisjoint(step.writes) for step in report.plan._program.steps)
    assert tab.texts("#step-count")[0].startswith(f"{writers:,} of ")
    for suggestion in tab.texts("#suggestions button"):
        tab.search(suggestion)
        assert tab.names("#ops .row")


def test_a_sigmoid_is_found_as_itself_with_its_parts(tab, report):
    sigmoid, varying = report.nodes("Sigmoid")[-1], report.varying
    tab.open(report.path)
    assert first_found(tab, sigmoid.name)[0] == sigmoid.name
    assert tab.names("#ops .row") == [sigmoid.name, *sigmoid.output]
    assert tab.texts(".item > .code") == ["Sigmoid"]
    if sigmoid.output[0] in varying:
        assert {"exp", "divide"} <= set(tab.texts(".item .op > :first-child"))
        assert tab.texts("#detail h2") == [text.capitalize() for text in tab.texts(".item button:text('step')")[:1]]
    names = {item.name for item in (*report.graph.node, *report.graph.input)}
    assert set(tab.page.evaluate("nodes.map((node) => node.name)")) <= names


@pytest.mark.parametrize("width", [1400, 380])
def test_names_tell_the_steps_apart(tab, report, width):
    rows = tab.open(report.path, width).rows("#steps")
    assert len({tuple(row["shown"]) for row in rows}) == len(rows) == report.plan.stats.steps
    names = {node.name for node in report.graph.node}
    for row in rows:
        name, (leaf, *_, folder) = re.sub(r" \(\d+ of \d+\)$", "", row["name"]), row["shown"]
        assert name in names
        assert (leaf, row["isCut"]) == (name.split("/")[-1], False)
        assert re.findall(r"(?:stages|layers)\.\d+", folder) == re.findall(r"(?:stages|layers)\.\d+", name)
    assert tab.page.evaluate("document.documentElement.scrollWidth") == width


def test_a_call_is_named_by_its_heaviest_node(tab, report):
    if not report.nodes("DequantizeLinear"):
        pytest.skip("the given model has no quantised weights")
    tab.open(report.path)
    weight = report.nodes("DequantizeLinear")[0].name
    assert first_found(tab, weight) == (weight, ["exact", "call"])
    assert tab.names("#steps .row") == tab.texts(".step > .name") == ["/model/upsample/wide/Conv"]


def test_the_keyboard_reaches_what_the_mouse_does(tab, report):
    page, kind = tab.open(report.path).page, "Softmax"
    first, second = (node.name for node in report.nodes(kind)[:2])
    page.focus("#steps")
    page.keyboard.press("End")
    assert tab.texts("#detail h2") == [f"Step {report.plan.stats.steps - 1}"]
    assert tab.is_in_view(f"#{page.get_attribute('#steps', 'aria-activedescendant')}")
    page.keyboard.press("/")
    page.keyboard.insert_text(kind)
    assert tab.texts(".item > .top .name") == [first]
    page.keyboard.press("ArrowDown")
    assert tab.texts(".item > .top .name") == [second]
    page.press(".item button >> nth=-1", "Enter")
    assert tab.texts(".item > .top .name") == report.nodes(kind)[1].output
    page.keyboard.press("Tab")
    assert page.evaluate("document.activeElement.closest('.item') !== null")


@pytest.mark.parametrize("window", [{}, {"width": 380, "height": 700}], ids=["wide", "narrow"])
def test_a_picked_region_shows_its_gaps_under_its_name_and_stays_in_view(opened, window):
    plan = rc.compile(runpy.run_path(WINDOWS)["build"]())
    regions = plan._program.steps[0].regions
    number = next(k for k, region in enumerate(regions) if region.counts == (7, 7, 3, 96))
    counts, (offset, strides) = regions[number].counts, regions[number].dst
    written = np.zeros((64, 49, 96), bool)
    written.flat[offset + np.tensordot(strides, np.indices(counts), 1).ravel()] = True
    plane = offset // 4704

    tab = opened(plan, **window)
    tab.page.click(".part >> nth=-1")
    tab.page.click(f".part:has(b:text-is('Region {number}'))")
    assert tab.texts(".part[aria-expanded=true] b") == [f"Region {number}"]
    assert tab.texts(".close figcaption")[1] == f"Region {number} writes 2,016 of the 4,704 elements of plane {plane}"
    cells = tab.cells(".close canvas >> nth=1", 49, 96)
    assert np.flatnonzero(cells).tolist() == np.flatnonzero(written[plane]).tolist()
    assert tab.is_in_view(".part[aria-expanded=true]")
    assert tab.is_in_view(".close canvas >> nth=1")
    tab.page.press(".region .zooms >> nth=1", "ArrowRight")
    assert tab.texts(".close figcaption")[1].endswith(f"writes 0 of the 4,704 elements of plane {plane + 1}")


def test_names_stay_text(opened):
    tab = opened(named(), height=1200)
    names = tab.names("#ops .row")
    assert names[: len(SHOWN)] == SHOWN
    for number, (name, op) in enumerate(zip(SHOWN, names[len(SHOWN) :], strict=True)):
        assert op.startswith(f"{name} op")
        assert first_found(tab, f"{name} out") == (f"{name} out", ["exact", "output"])
        assert tab.texts(".item > .top .name, #detail h2, .step > .name") == [f"{name} out", f"Step {number}", op]
    tab.search("</SCRIPT>")
    assert tab.names("#steps .row") == [names[len(SHOWN) + 1]]
    assert tab.page.evaluate("['broken' in window, document.images.length]") == [False, 0]


def test_pictures_show_the_elements_that_numpy_moves(opened):
    def crop(x):
        return x[5:0:-2, 2:].T

    def functions(x, planes, huge, large):
        return crop(x), planes[1:2, :3], huge[: 2**28, 2**27 :], large[:, ::2], large[::-1]

    arrays = iota(6, 7), iota(2, 4, 5), phantom(2**29, 2**29), phantom(174, 572)
    tab = opened(rc.compile(graph_of(functions, *arrays)))
    tab.search("y0")
    read, written = np.array(tab.cells("#detail canvas", 6, 7)), tab.cells("#detail canvas >> nth=1", 5, 3)
    assert np.flatnonzero(read).tolist() == sorted(crop(iota(6, 7)).flat)
    assert crop(read.reshape(6, 7)).ravel().tolist() == written
    assert len(set(written)) == 15

    tab.search("y1")
    box = tab.page.locator("#detail canvas").first.bounding_box()
    tab.page.click("#detail canvas", position={"x": box["width"] - 3, "y": box["height"] - 3})
    assert np.flatnonzero(tab.cells(".close canvas", 4, 5)).tolist() == iota(4, 5)[:3].ravel().tolist()

    tab.search("y2")
    assert np.flatnonzero(tab.cells("#detail canvas", 4, 4)).tolist() == iota(4, 4)[:2, 1:].ravel().tolist()

    # A cell holds 2 × 4 elements. Those that are half read are paler than those that are all written.
    tab.search("y3")
    half, whole = (bytes.fromhex(tab.cells(f"#detail canvas >> nth={k}", 1, 1)[0][1:]) for k in (0, 1))
    assert sum(half) > sum(whole) + 100
    tab.page.click(".part")
    assert np.flatnonzero(tab.cells(".close canvas", 87, 143)).tolist() == iota(87, 143)[:, ::2].ravel().tolist()


def test_an_op_and_the_costliest_step_are_found_among_8000_nodes(opened):
    def chain(x):
        for k in range(4000):
            x = (np.tile(x, 9)[:, :4] if k == 2500 else x.T).reshape(4, 4)
        return x

    tab = opened(rc.compile(graph_of(chain, iota(4, 4)), fuse=False))
    assert (tab.texts("#detail h2"), tab.names("#steps .selected")) == (["Step 2500"], ["tile_0"])
    assert "tile_0" in tab.names("#ops .related")
    assert tab.page.locator("*").count() < 2000
    assert first_found(tab, "transpose_3333")[0] == "transpose_3333"
    assert tab.texts("#detail h2") == ["Step 3335"]
    tab.search("step 17")
    assert tab.texts("#steps .number") == ["17"]
    tab.search("")
    tab.page.check("#costliest")
    tab.page.press("#steps", "ArrowDown")
    assert (tab.names("#steps .row")[0], tab.texts("#detail h2")) == ("tile_0", ["Step 0"])


def test_a_loaded_plan_with_a_call_shows_its_nodes_and_its_arena(opened, tmp_path):
    tab = opened(reloaded(of_kind("call"), tmp_path))
    assert first_found(tab, "find") == ("find", ["exact", "call"])
    assert tab.names("#steps .row") == ["product"]
    tab.page.hover("#arena", position={"x": 9, "y": 60})
    assert tab.texts("#pointed") == ["steps 0 to 1 · 96 B · turn float32[6, 4]"]
    assert tab.texts("#peak .live > *") == ["96 B", "turn", "0\N{EN DASH}1"]
    assert "without its graph" in tab.texts("footer")[0]


def test_everything_can_be_picked_in_an_odd_plan(opened):
    no_step = rc.Graph()
    no_step.output("x", no_step.input("x", 3))
    odd = graph_of(lambda x, empty: (x + 1, empty.T), iota(1)[0, ...], iota(0, 3))
    for plan in rc.compile(no_step), rc.compile(odd), of_kind("scatter"), of_kind("kernel"):
        shown = opened(plan).page.evaluate("""() => items.map((item) => {
            pick.item(item.item);
            document.querySelector(".part")?.click();
            return [item.name, document.querySelector(".item .name").textContent];
        })""")
        assert all(name == heading for name, heading in shown)
        assert set(plan._program.tensors) <= {name for name, _ in shown}


def test_the_sizes_of_named_axes_stand_above_the_figures(opened):
    tab = opened(rc.compile(named_graph(lambda x: np.tile(x.T, 2), ("<b>", 3)), fuse=False))
    assert tab.texts("header #sizes") == ["One plan serves every size of '<b>'. These figures are for '<b>' = 256."]
    assert tab.is_in_view("#sizes")
    assert tab.texts("#marker") == ["peak 3.1 kB"]


def data_of(plan, tmp_path):
    plan.explain().save(tmp_path / "page.html")
    return json.loads(re.search('application/json">(.*?)</script>', (tmp_path / "page.html").read_text("utf-8"))[1])


def test_a_page_holds_a_bounded_number_of_regions(tmp_path, monkeypatch):
    plan = rc.compile(graph_of(lambda x: (x.T, x[::-1]), iota(40, 60)), limits=rc.Limits(repeats=0, size=2))
    counts = [len(step.regions) for step in plan._program.steps]
    assert min(counts) > page_data.MAX_ROWS
    for budget, kept in ((page_data.MAX_ACCESSES, page_data.MAX_ROWS), (40, 10), (1, 1)):
        monkeypatch.setattr(page_data, "MAX_ACCESSES", budget)
        steps = data_of(plan, tmp_path)["steps"]
        assert [(step["partCount"], len(step["parts"])) for step in steps] == [(count, kept) for count in counts]


def test_a_notebook_gets_the_page_in_a_frame_of_its_own(tmp_path):
    explanation, tags = named().explain(), []
    explanation.save(tmp_path / "page.html")
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.feed(explanation._repr_html_())
    ((tag, attributes),) = tags
    assert (tag, attributes["sandbox"]) == ("iframe", "allow-scripts")
    assert attributes["srcdoc"] == (tmp_path / "page.html").read_text("utf-8")
