"""The page, as headless Chromium runs it."""

import html
import json
import os
import re
import shutil
import subprocess
from html.parser import HTMLParser

import numpy as np
import pytest

import regionc as rc
from regionc.report import page_data
from tests.report.plans import SHOWN, named, of_kind, reloaded
from tests.support import graph_of, iota, named_graph, phantom

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
PROBE = """<script>
const all = (selector) => [...document.querySelectorAll(selector)];
const texts = (selector) => all(selector).map((node) => node.textContent);
const search = (text) => Object.assign(all("#search")[0], { value: text }).dispatchEvent(new Event("input"));
// The colour at the middle of each cell of a picture, or null where nothing touches it.
const cells = (canvas, rows, columns) => Array.from({ length: rows * columns }, (_, k) => {
  const [x, y] = [(k % columns + 0.4) / columns, (Math.floor(k / columns) + 0.4) / rows];
  const pixel = canvas.getContext("2d").getImageData(x * canvas.width, y * canvas.height, 1, 1).data;
  const hex = "#" + [...pixel.slice(0, 3)].map((level) => level.toString(16).padStart(2, "0")).join("");
  return hex === colour("untouched") ? null : hex;
});
document.title = JSON.stringify((() => { BODY })());
</script>"""


@pytest.fixture
def probe(tmp_path):
    """Open a plan's page, run a function's body in it, and give what that returns."""
    if not CHROMIUM:
        pytest.skip("Chromium is not installed")

    def run(plan, body):
        page = tmp_path / "page.html"
        plan.explain().save(page)
        page.write_bytes(page.read_bytes() + PROBE.replace("BODY", body).encode())
        flags = ["--headless", "--disable-gpu", "--disable-background-networking", "--window-size=1400,900"]
        flags += ["--no-sandbox"] * (os.geteuid() == 0)
        flags += [f"--user-data-dir={tmp_path / 'profile'}", "--enable-logging=stderr", "--dump-dom"]
        done = subprocess.run([CHROMIUM, *flags, page.as_uri()], capture_output=True, encoding="utf-8", timeout=120)
        assert not re.findall("Uncaught.*|.*Content Security Policy.*", done.stderr)
        return json.loads(html.unescape(re.search("<title>(.*?)</title>", done.stdout)[1]))

    return run


def data_of(plan, tmp_path):
    plan.explain().save(tmp_path / "page.html")
    return json.loads(re.search('application/json">(.*?)</script>', (tmp_path / "page.html").read_text("utf-8"))[1])


def test_names_stay_text(probe):
    body = """
        const ops = texts("#ops .name");
        const details = steps.map((_, k) => (all("#steps .row")[k].click(), texts("#detail .name")));
        search("<" + "/SCRIPT>");
        return { ops, details, found: texts("#steps .name"), broken: "broken" in window, added: all("img").length };
    """
    seen = probe(named(), body)
    assert (seen["broken"], seen["added"]) == (False, 0)
    assert seen["ops"][::2] == SHOWN
    for name, op, detail in zip(SHOWN, seen["ops"][1::2], seen["details"], strict=True):
        assert op.startswith(f"{name} op")
        assert {name, op, f"{name} out"} <= set(detail)
    assert seen["found"] == [seen["ops"][3]]


def test_pictures_show_the_elements_that_numpy_moves(probe):
    def crop(x):
        return x[5:0:-2, 2:].T

    def functions(x, planes, huge):
        return crop(x), planes[1:2, :3], huge[: 2**28, 2**27 :]

    body = """
        const pictures = (step) => (all("#steps .row")[step].click(), all("#detail canvas"));
        const [read, written] = pictures(steps.findIndex((step) => tensors[step.writes[0]].name === "y0"));
        const planes = pictures(steps.findIndex((step) => tensors[step.writes[0]].name === "y1"))[0];
        const { right, bottom } = planes.getBoundingClientRect();
        planes.dispatchEvent(new MouseEvent("click", { clientX: right - 3, clientY: bottom - 3 }));
        const plane = cells(all("#detail canvas")[0], 4, 5);
        const huge = pictures(steps.findIndex((step) => tensors[step.writes[0]].name === "y2"))[0];
        return [cells(read, 6, 7), cells(written, 5, 3), plane, cells(huge, 4, 4)];
    """
    plan = rc.compile(graph_of(functions, iota(6, 7), iota(2, 4, 5), phantom(2**29, 2**29)))
    read, written, plane, huge = map(np.array, probe(plan, body))
    assert np.flatnonzero(read).tolist() == sorted(crop(iota(6, 7)).flat)
    assert crop(read.reshape(6, 7)).ravel().tolist() == written.tolist()
    assert len(set(written)) == 15
    assert np.flatnonzero(plane).tolist() == iota(4, 5)[:3].ravel().tolist()
    assert np.flatnonzero(huge).tolist() == iota(4, 4)[:2, 1:].ravel().tolist()


def test_an_op_and_the_costliest_step_are_found_among_8000_nodes(probe):
    def chain(x):
        for k in range(4000):
            x = (np.tile(x, 9)[:, :4] if k == 2500 else x.T).reshape(4, 4)
        return x

    body = """
        const opened = [texts("#detail h2"), texts("#steps .selected .name"), texts("#ops .related .name")];
        const elements = all("*").length;
        search("transpose_3333");
        const found = [texts("#ops .name"), texts("#detail h2")];
        search("");
        all("#costliest")[0].click();
        all("#steps")[0].dispatchEvent(new KeyboardEvent("keydown", { key: "ArrowDown" }));
        return { opened, elements, found, first: texts("#steps .name")[0], next: texts("#detail h2") };
    """
    seen = probe(rc.compile(graph_of(chain, iota(4, 4)), fuse=False), body)
    assert seen["opened"][:2] == [["Step 2500"], ["tile_0"]]
    assert "tile_0" in seen["opened"][2]
    assert seen["found"] == [["transpose_3333"], ["Step 3335"]]
    assert (seen["first"], seen["next"]) == ("tile_0", ["Step 0"])
    assert seen["elements"] < 2000


def test_a_loaded_plan_with_a_call_shows_its_nodes_and_its_arena(probe, tmp_path):
    body = """
        search("find");
        const arena = all("#arena")[0], { left, bottom } = arena.getBoundingClientRect();
        const detail = texts("#detail .chip .name");
        arena.dispatchEvent(new PointerEvent("pointermove", { clientX: left + 9, clientY: bottom - 9 }));
        return [detail, texts("#pointed")[0], texts("footer")[0]];
    """
    detail, pointed, footer = probe(reloaded(of_kind("call"), tmp_path), body)
    assert detail[:2] == ["product", "find"]
    assert pointed == "steps 0 to 1 · 96 B · turn float32[6, 4]"
    assert "without its graph" in footer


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


def test_the_sizes_of_named_axes_stand_above_the_figures(probe):
    plan = rc.compile(named_graph(np.transpose, ("<b>", 3)))
    body = "return [texts('header #sizes')[0], all('#sizes')[0].offsetHeight > 0]"
    assert probe(plan, body) == ["One plan serves every size of '<b>'. These figures are for '<b>' = 256.", True]
