import os
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

from regionc.onnx.export import models, ranks
from regionc.onnx.export.ranks.permutations import Step
from tests.cli import test_commands
from tests.cli.test_commands import X
from tests.onnx.models import model
from tests.onnx.rewritten import with_weights
from tests.plan.disk import files_limited_to

regionc = test_commands.regionc

SHUFFLE = """
    g (float[n, 64] x) => (float[n, 64] y) <int64[5] high = {-1, 2, 4, 2, 4}, int64[2] low = {-1, 64}> {
        a = MatMul(x, w)  b = Reshape(a, high)  [turn] c = Transpose<perm = [0, 3, 2, 1, 4]>(b)  d = Identity(c)
        y = Reshape(d, low)
    }"""
W = np.random.default_rng(0).standard_normal((64, 64), np.float32)


@pytest.fixture
def shuffle(regionc):
    onnx.save(with_weights(model(SHUFFLE), w=W), "s.onnx", save_as_external_data=True, location="s.bin")
    return regionc


def run(path, x):
    return onnxruntime.InferenceSession(path).run(None, {"x": x})[0]


def test_a_model_is_rewritten_with_its_external_data(shuffle):
    status, out, _ = shuffle("rewrite s.onnx -o out.onnx --max-rank 4")
    assert status == 0
    assert [line.split()[-2:] for line in out.splitlines()[1:4]] == [["5", "6"], ["4", "5"], ["5", "4"]]
    assert "agrees with the original exactly in 3 runs" in out
    assert Path("out.onnx.data").read_bytes() == W.tobytes()
    np.testing.assert_array_equal(run("out.onnx", W[:3]), run("s.onnx", W[:3]))


def test_a_model_too_large_for_one_file_gets_external_data(regionc, monkeypatch):
    monkeypatch.setattr(models, "MAX_MODEL_BYTES", W.nbytes)
    onnx.save(with_weights(model(SHUFFLE), w=W), "s.onnx")
    status, out, _ = regionc("rewrite s.onnx -o out.onnx --shape x=2,64")
    assert (status, Path("out.onnx.data").stat().st_size) == (0, W.nbytes)
    assert "agrees with the graph" in out


@pytest.mark.skipif(os.name != "posix", reason="needs a link to the null device")
def test_a_stream_gets_no_file_beside_it(shuffle):
    Path("out.onnx").symlink_to(os.devnull)
    assert shuffle("rewrite s.onnx -o out.onnx")[0] == 0
    assert not Path("out.onnx.data").exists()


def test_inputs_that_the_original_refuses_are_blamed(shuffle):
    np.save("doubles.npy", np.zeros((2, 64)))
    status, _, error = shuffle("rewrite s.onnx -o out.onnx --input x=doubles.npy")
    assert status == 2
    assert "the original refuses what --input gives" in error


def test_a_python_graph_is_written(regionc):
    assert regionc("rewrite graphs.py:build -o out.onnx --max-rank 3 --opset 13 --input x=x.npy")[0] == 0
    np.testing.assert_array_equal(run("out.onnx", X), np.tile(X.T, (2, 2, 2)))


def test_a_wrong_model_is_not_written(shuffle, monkeypatch):
    monkeypatch.setattr(ranks.splitting, "steps_of", lambda shape, *_: [Step((shape[0], 8, 8), (0, 2, 1))])
    status, _, error = shuffle("rewrite s.onnx -o out.onnx --max-rank 4")
    assert (status, list(Path().glob("out*"))) == (1, [])
    assert "output 'y' differs" in error


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("s.onnx -o out.onnx --max-rank 2", "node 'turn' (Transpose)"),
        ("s.onnx -o out.json", "a model is written as ONNX"),
        ("s.onnx -o s.onnx", "would overwrite"),
        ("s.onnx -o missing/out.onnx", "cannot write"),
    ],
)
def test_a_refusal_writes_nothing(shuffle, line, message):
    before = set(Path().iterdir())
    status, _, error = shuffle(f"rewrite {line}")
    assert (status, set(Path().iterdir())) == (2, before)
    assert message in error


def test_a_full_disk_leaves_no_part_of_the_data(shuffle):
    before = set(Path().iterdir())
    with files_limited_to(W.nbytes // 2):
        assert shuffle("rewrite s.onnx -o out.onnx")[0] == 2
    assert set(Path().iterdir()) == before
