"""A model's large weights are held once, apart from its files and its protos."""

import io
import os
import pickle
import tempfile

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import regionc as rc
from regionc.codegen.products import weights as packing
from regionc.host import mappings
from regionc.onnx.model import read_model
from regionc.onnx.wire import parse_hollow
from tests.onnx.models import model

W = (np.arange(200 * 101, dtype="f4") % 7).reshape(200, 101)
V = (np.arange(101 * 300, dtype="f4") % 5).reshape(101, 300)
X = (np.arange(9 * 200, dtype="f4") % 3).reshape(9, 200)
Y = X @ W @ V + 1


@pytest.fixture(autouse=True)
def small_thresholds(monkeypatch):
    monkeypatch.setattr(mappings, "MAPPED_FROM", 1)
    monkeypatch.setattr(packing, "PIECE_BYTES", 10_000)


@pytest.fixture
def proto():
    proto = model("g (float[9, 200] x) => (float[9, 300] y) { a = MatMul(x, w)  b = MatMul(a, v)  y = Add(b, one) }")
    arrays = {"w": W, "one": np.ones(300, "f4"), "v": V}
    proto.graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in arrays.items())
    return proto


def source_of(proto, kind, folder):
    if kind == "proto":
        return proto
    onnx.save(proto, folder / "m.onnx", save_as_external_data=kind == "external", location="m.bin")
    return folder / "m.onnx"


def is_right(plan):
    return np.array_equal(plan.run({"x": X})["y"], Y)


@pytest.mark.parametrize("kind", ["file", "external", "proto"])
def test_a_plan_reads_the_one_mapped_copy_whatever_becomes_of_the_source(proto, kind, tmp_path):
    source = source_of(proto, kind, tmp_path)
    assert [len(tensor.raw_data) for tensor in read_model(source).original.graph.initializer] == [0, 1200, 0]
    graph = rc.from_onnx(source)
    proto.Clear()
    for file in tmp_path.iterdir():
        file.write_bytes(b"")
    plan = rc.compile(graph)
    constants = [buffer.data for buffer in plan._program.tensors.values() if buffer.data is not None]
    assert sum(data.nbytes for data in constants if mappings.is_mapped(data)) == W.nbytes + V.nbytes
    assert is_right(plan)
    assert np.array_equal(graph._oracles["onnxruntime"]({"x": X})["y"], Y)


def test_the_originals_can_be_read_once_they_are_packed(proto, tmp_path):
    before = proto.SerializeToString()
    graph = rc.from_onnx(proto)
    plan = rc.compile(graph)
    assert is_right(plan)
    plan.save(tmp_path / "plan.json")
    assert is_right(rc.load_plan(tmp_path / "plan.json"))
    assert is_right(pickle.loads(pickle.dumps(plan)))
    assert is_right(rc.compile(rc.from_onnx(proto, lower="movement")))
    assert rc.verify(graph).ok
    assert proto.SerializeToString() == before


def test_two_imports_share_their_weights(proto):
    plans = [rc.compile(rc.from_onnx(proto)) for _ in range(2)]
    large = [b.data for plan in plans for b in plan._program.tensors.values() if b.type.size in (W.size, V.size)]
    assert len({data.ctypes.data for data in large}) == 2


def test_weights_stay_in_memory_without_a_temporary_folder(proto, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", os.fspath(tmp_path / "missing"))
    assert is_right(rc.compile(rc.from_onnx(source_of(proto, "file", tmp_path))))


@pytest.mark.parametrize("kind", ["file", "external", "proto"])
def test_a_weight_of_the_wrong_length_is_refused(proto, kind, tmp_path):
    proto.graph.initializer[0].raw_data += bytes(4)
    with pytest.raises(rc.RegioncError, match="the data of 'w' is damaged"):
        rc.from_onnx(source_of(proto, kind, tmp_path))


def test_a_file_that_ends_within_a_weight_is_refused(proto, tmp_path):
    (tmp_path / "m.onnx").write_bytes(proto.SerializeToString()[:100_000])
    with pytest.raises(rc.RegioncError, match="cut short"):
        rc.from_onnx(tmp_path / "m.onnx")


@pytest.mark.parametrize(
    "unknown", [b"", b"\xf9\x06" + bytes(8), b"\xfd\x06" + bytes(4), b"\xfb\x06\xfc\x06"], ids=bytes.hex
)
def test_a_hollow_model_with_its_data_is_what_protobuf_parses(proto, unknown):
    data = proto.SerializeToString() + unknown + proto.SerializeToString()
    hollow, extents = parse_hollow(io.BytesIO(data), 2000)
    for position, extent in extents.items():
        hollow.graph.initializer[position].raw_data = data[extent.offset : extent.end]
    assert hollow == onnx.ModelProto.FromString(data)
