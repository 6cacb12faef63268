import json
import pickle
import random
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import regionc as rc
from tests.chains import Chain
from tests.support import BACKENDS, assert_same_bits, graph_of, iota

HERE = Path(__file__).parent


def reloaded(plan, tmp_path):
    plan.save(tmp_path / "plan.json")
    return rc.load_plan(tmp_path / "plan.json")


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_stored_plan_of_version_1_still_opens(backend):
    x = iota(2, 3, dtype="float32")
    result = rc.load_plan(HERE / "version_1.json").run({"x": x}, backend=backend)["y"]
    assert_same_bits(result, np.tile(np.pad(x.T, 1, constant_values=-0.0), (2, 2)))


@pytest.mark.parametrize("seed", range(20))
def test_a_plan_survives_json(seed, tmp_path):
    chain = Chain(random.Random(seed))
    plan = rc.compile(graph_of(chain, chain.input), fuse=seed % 2 == 0)
    loaded = reloaded(plan, tmp_path)
    assert loaded.to_json() == plan.to_json()
    assert sum('"origin"' in line for line in plan.to_json().splitlines()) == plan.stats.regions
    assert_same_bits(loaded.run({"x0": chain.input})["y0"], chain(chain.input))


@pytest.mark.parametrize(
    "dtype", ["f4", "U2", "S3", "m8[s]", "V5", ml_dtypes.bfloat16, np.dtype([("a", "u1"), ("b", "f8", (2,))])], ids=str
)
@pytest.mark.parametrize("size", [3, 300])
def test_constants_and_dtypes_keep_their_bits(dtype, size, tmp_path):
    data = np.frombuffer(random.Random(0).randbytes(size * np.dtype(dtype).itemsize), dtype)
    plan = rc.compile(graph_of(lambda x: np.concatenate([data, x]), data))
    (tmp_path / "whole.json").write_text(plan.to_json())
    for copy in reloaded(plan, tmp_path), rc.load_plan(tmp_path / "whole.json"), pickle.loads(pickle.dumps(plan)):
        assert_same_bits(copy.run({"x0": data})["y0"], np.concatenate([data, data]))
    assert (tmp_path / "plan.data.npz").exists() == (size == 300)


def test_a_strided_input_records_its_layout(tmp_path):
    x = iota(4, 6)[::-2, 1::2]
    plan = reloaded(rc.jit(lambda x: x.T).plan(x), tmp_path)
    assert json.loads(plan.to_json())["tensors"]["x"] == {
        "shape": [2, 3],
        "dtype": "int32",
        "strides": [-12, 2],
        "offset": 12,
    }
    for backend in BACKENDS:
        for given in x, x.copy():
            assert_same_bits(plan.run({"x": given}, backend=backend)["y"], x.T)


def test_a_missing_or_foreign_archive_is_named(tmp_path):
    for k in range(2):
        rc.compile(graph_of(lambda x, k=k: np.append(x, iota(500) + k), iota(1))).save(tmp_path / f"{k}.json")
    (tmp_path / "1.data.npz").replace(tmp_path / "0.data.npz")
    for k in range(2):
        with pytest.raises(rc.RegioncError, match=rf"{k}\.data\.npz.*keep the two files together"):
            rc.load_plan(tmp_path / f"{k}.json")


def test_a_failed_save_leaves_the_old_file_and_nothing_else(tmp_path, monkeypatch):
    def fail(*_):
        raise OSError(28, "No space left on device")

    (tmp_path / "p.json").write_text("old")
    monkeypatch.setattr("regionc.plan.files.write_npz", fail)
    with pytest.raises(rc.RegioncError, match="No space left"):
        rc.compile(graph_of(lambda x: np.append(x, iota(500)), iota(1))).save(tmp_path / "p.json")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("p.json", "old")]


@pytest.mark.parametrize("dtype", ["float32", "int32", "uint8"])
def test_flat_plans_give_the_same_result_in_mnn(dtype):
    expr = pytest.importorskip("MNN").expr
    kind = {"float32": expr.float, "int32": expr.int, "uint8": expr.uint8}[dtype]
    for seed in range(60):
        chain = Chain(random.Random(seed), dtype=dtype, limit=1000)
        plan = json.loads(rc.compile(graph_of(chain, chain.input), limits=rc.Limits(repeats=0)).to_json())
        values = {"x0": chain.input.ravel()}
        for name, tensor in plan["tensors"].items():
            if "data" in tensor:
                values[name] = np.frombuffer(bytes.fromhex(tensor["data"]["hex"]), dtype).copy()
        for step in plan["steps"]:
            origins, numbers = [], []
            for region in step["regions"]:
                data, src, dst = values[region["origin"]], region["src"], region["dst"]
                origins.append(expr.const(data, [data.size], expr.NCHW, kind))
                numbers += [src["offset"], *src["stride"], dst["offset"], *dst["stride"], *region["size"]]
            result = expr.raster(origins, numbers, plan["tensors"][step["output"]]["shape"])
            values[step["output"]] = np.array(result.read()).ravel()
        assert_same_bits(values["y0"], chain(chain.input).ravel())


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_stored_plan_of_version_1_with_compute_scatter_and_call_steps_still_opens(backend):
    x, rows = np.array([[0, 4], [8, 12]], "f4"), np.array([[1, 1]])
    result = rc.load_plan(HERE / "version_1_steps.json").run({"x": x, "rows": rows}, backend=backend)["y"]
    # x is resized to 4 × 4, summed down its columns, given 2 more at column 1, and normalised by onnxruntime.
    np.testing.assert_allclose(result, [np.array([16, 22, 28, 32]) / 98], rtol=1e-6)


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_stored_plan_of_version_1_with_a_kernel_step_still_opens(backend):
    square = np.array([[[-1, -1, 0, 1], [1, -1, 0, 1], [1, 1, 0, 1], [-1, 1, 0, 1]]], "f4")
    buffer = rc.load_plan(HERE / "version_1_kernel.json").run({"positions": square}, backend=backend)["buffer"]
    assert np.array_equal(buffer[0, ..., 3], 1 + np.tri(4, k=-1))
