"""Loading a plan reads its own two files and no others, and refuses at once what is above the ceilings."""

import json
import os
import zipfile
from pathlib import Path

import numpy as np
import pytest

import regionc as rc
from regionc.ir import ceilings
from tests.support import assert_same_bits, graph_of, iota

HERE = Path(__file__).parent


@pytest.fixture
def saved(tmp_path):
    """The path of a plan that has a data file, in a folder of its own."""
    (tmp_path / "plans").mkdir()
    rc.compile(graph_of(lambda x: np.append(x, iota(500)), iota(1))).save(tmp_path / "plans/p.json")
    return tmp_path / "plans/p.json"


def assert_runs(path):
    assert_same_bits(rc.load_plan(path).run({"x0": iota(1)})["y0"], np.append(iota(1), iota(500)))


def repacked(path, change=lambda data: data, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(path.with_suffix(".data.npz")) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path.with_suffix(".data.npz"), "w", method, compresslevel=1) as archive:
        for name, data in members.items():
            archive.writestr(name, change(data))
    return path


def backwards(pairs):
    return dict(reversed(pairs))


@pytest.mark.parametrize("name", ["version_1.json", "version_1_steps.json", "version_1_kernel.json"])
@pytest.mark.parametrize(("encoding", "indent"), [("utf-8-sig", "\t"), ("utf-16", 4), ("utf-8", None)])
def test_a_plan_saved_by_another_tool_loads_the_same(name, encoding, indent, tmp_path):
    document = json.loads((HERE / name).read_text(), object_pairs_hook=backwards)
    (tmp_path / "p.json").write_text(json.dumps(document, indent=indent), encoding, newline="\r\n")
    assert rc.load_plan(tmp_path / "p.json").to_json() == rc.load_plan(HERE / name).to_json()


def test_whole_numbers_may_have_a_point(tmp_path):
    (tmp_path / "p.json").write_text(json.dumps(json.loads((HERE / "version_1.json").read_text(), parse_int=float)))
    assert rc.load_plan(tmp_path / "p.json").to_json() == rc.load_plan(HERE / "version_1.json").to_json()


def test_a_key_that_occurs_twice_is_refused(saved):
    saved.write_text(saved.read_text().replace('"origin"', '"origin": "y0", "origin"', 1))
    with pytest.raises(rc.RegioncError, match="'origin' occurs twice"):
        rc.load_plan(saved)


def test_a_data_file_may_be_a_link_only_within_the_folder(saved, tmp_path):
    data = saved.with_suffix(".data.npz")
    data.symlink_to(data.rename(saved.parent / "weights.npz"))
    assert_runs(saved)
    plan = rc.load_plan(saved)
    data.unlink()
    data.symlink_to(outside := (saved.parent / "weights.npz").rename(tmp_path / "weights.npz"))
    with pytest.raises(rc.RegioncError, match=r"'p\.data\.npz' leads out of"):
        rc.load_plan(saved)
    outside.write_text("kept")
    with pytest.raises(rc.RegioncError, match="leads out of"):
        plan.save(saved)
    assert outside.read_text() == "kept"


def test_a_link_to_a_plan_finds_the_data_beside_the_plan(saved, tmp_path):
    (tmp_path / "latest.json").symlink_to(saved)
    assert_runs(tmp_path / "latest.json")


def test_a_key_is_never_a_path(saved, tmp_path):
    np.save(tmp_path / "other.npy", iota(500))
    document = json.loads(saved.read_text())
    (constant,) = (tensor for tensor in document["tensors"].values() if "data" in tensor)
    constant["data"]["npz"] = "../other"
    saved.write_text(json.dumps(document))
    with pytest.raises(rc.RegioncError, match="no item named"):
        rc.load_plan(saved)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="makes a pipe")
def test_a_data_file_that_is_a_pipe_is_not_waited_for(saved):
    saved.with_suffix(".data.npz").unlink()
    os.mkfifo(saved.with_suffix(".data.npz"))
    with pytest.raises(rc.RegioncError, match="not a regular file"):
        rc.load_plan(saved)


def test_nothing_is_unpickled(saved, tmp_path):
    class Marker:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    np.save(tmp_path / "objects.npy", np.array([Marker()]))
    with pytest.raises(rc.RegioncError, match="Object arrays cannot be loaded"):
        rc.load_plan(repacked(saved, lambda _: (tmp_path / "objects.npy").read_bytes()))
    assert not (tmp_path / "ran").exists()


def test_compressed_data_loads_unless_it_grows_hugely(saved):
    assert_runs(repacked(saved))
    with pytest.raises(rc.RegioncError, match="compressed in a way"):
        rc.load_plan(repacked(saved, method=zipfile.ZIP_BZIP2))
    with pytest.raises(rc.RegioncError, match=r"would unpack from .* above the limit of 268,435,456"):
        rc.load_plan(repacked(saved, lambda _: bytes(ceilings.FREE_BYTES + 1)))


def test_a_data_file_damaged_at_any_byte_is_refused_or_still_right(saved):
    data = saved.with_suffix(".data.npz").read_bytes()
    refused = 0
    for at in [*range(260), *range(len(data) - 160, len(data))]:  # the headers, and not the elements between them
        saved.with_suffix(".data.npz").write_bytes(data[:at] + bytes([data[at] ^ 0x41]) + data[at + 1 :])
        try:
            assert_runs(saved)
        except rc.RegioncError:
            refused += 1
    assert refused > 200


def record(depth):
    inner = {"name": "a", "offset": 0, "shape": [], **record(depth - 1)} if depth else None
    return {"dtype": "V1", "itemsize": 1, "fields": [inner]} if inner else {"dtype": "uint8"}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda plan: plan["tensors"]["x0"].update(shape=[1] * 65), "rank 65 is above the limit of 64"),
        (lambda plan: plan["tensors"]["x0"].update(shape=[2**59]), r"above the limit of 2\*\*60 bytes"),
        (lambda plan: plan["tensors"]["x0"].update(record(200)), "records nest more than 24 deep"),
        (lambda plan: plan["steps"][0].update(regions=[0] * 1_000_001), "more Regions than the limit of 1,000,000"),
        (
            lambda plan: plan["steps"][0]["regions"][0].update(repeat=[{"count": 1, "src": 0, "dst": 0}] * 62),
            "65 loops; the limit is 64",
        ),
    ],
)
def test_what_is_above_a_ceiling_is_refused(change, message, saved):
    document = json.loads(saved.read_text())
    change(document)
    saved.write_text(json.dumps(document))
    with pytest.raises(rc.RegioncError, match=message):
        rc.load_plan(saved)


def test_a_file_above_the_ceiling_is_not_read(saved, monkeypatch):
    monkeypatch.setattr("regionc.plan.files.MAX_JSON_BYTES", saved.stat().st_size - 1)
    with pytest.raises(rc.RegioncError, match="expected a file of at most"):
        rc.load_plan(saved)
