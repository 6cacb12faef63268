"""Arrays, streams and errors on the cuda back end."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest

import regionc as rc
from regionc.errors import OutOfMemoryError
from regionc.runtime.cuda import device
from tests.runtime.cuda import emulation
from tests.support import assert_same_bits, graph_of, iota, noise, poisoned


def test_device_arrays_are_read_and_written_as_they_lie(cupy, always_specialise):
    x = noise(40, 49)
    flip = rc.jit(lambda x: x[::-1], backend="cuda")
    assert_same_bits(flip(cupy.asarray(x)[::-2, 3:].transpose()).get(), x[::-2, 3:].T[::-1])
    # The same plan, on pointers that are and are not multiples of 16 bytes.
    flat = cupy.asarray(x.ravel())
    for start in 0, 1:
        out = cupy.asarray(poisoned(x).ravel())[start : start + 1920].reshape(40, 48)
        assert flip(flat[start : start + 1920].reshape(40, 48), out=out) is out
        assert_same_bits(out.get(), x.ravel()[start : start + 1920].reshape(40, 48)[::-1])


def test_host_and_device_arrays_mix(cupy):
    x, y = iota(3, 4), iota(4, 3)
    graph = graph_of(lambda x, y: (x.T + y, x - y.T), x, y)
    graph.output("x0", graph.inputs["x0"])
    plan, out = rc.compile(graph), {"y1": poisoned(x)}
    results = plan.run({"x0": cupy.asarray(x.T.copy()).transpose(), "x1": y}, backend="cuda", out=out)
    assert_same_bits(results["y0"].get(), x.T + y)
    assert_same_bits(results["x0"].get(), x)
    assert_same_bits(out["y1"], x - y.T)


@pytest.mark.parametrize("passes_through", [False, True])
def test_no_host_input_is_still_being_read_when_a_call_returns(emulated, passes_through):
    host, on_device = iota(3, 4), emulation.asarray(iota(3, 4))
    graph = graph_of(np.add, host, host)
    if passes_through:
        graph.output("x1", graph.inputs["x1"])
    plan = rc.compile(graph)
    for _ in range(2):
        plan.run({"x0": on_device, "x1": host}, backend="cuda")
        assert not any(np.shares_memory(host, array) for array in emulated.uploading)


def test_kernels_that_do_not_compile_are_an_error_with_the_compilers_log(emulated, monkeypatch):
    def refuse(*args, **options):
        raise emulation.CompileException("nvrtc: error:\ninvalid value for --gpu-architecture")

    monkeypatch.setattr(emulation.cuda.compiler, "compile_using_nvrtc", refuse)
    with pytest.raises(rc.RegioncError, match=r"refused the plan's kernels.*nvrtc: error: invalid value"):
        rc.jit(np.flip, backend="cuda")(iota(3))


def test_bad_device_arrays_are_refused(cupy):
    x = cupy.asarray(iota(4, 4))
    plan = rc.compile(graph_of(np.transpose, iota(4, 4)))
    for inputs, out, message in [
        (x, x, "lies within 'x0'"),
        (x, cupy.asarray(iota(4, 4)).transpose(), "C-contiguous"),
        (x, cupy.asarray(noise(4, 4)), "int32"),
        (x[1:], x, "plan expects"),
    ]:
        with pytest.raises(rc.RegioncError, match=message):
            plan.run({"x0": inputs}, backend="cuda", out={"y0": out})
    with pytest.raises(rc.RegioncError, match="is on a GPU; run it with backend='cuda'"):
        plan.run({"x0": x})


def test_an_index_out_of_range_is_named_and_leaves_the_plan_usable(cupy):
    x, take = iota(5, 3), rc.jit(lambda x, i: x[i], backend="cuda")
    with pytest.raises(rc.RegioncError, match="index 9000000000 is out of range"):
        take(cupy.asarray(x), np.array([1, 9_000_000_000]))
    assert_same_bits(take(x, np.array([1, -1])), x[[1, -1]])


def test_a_result_too_large_for_the_device_is_an_error(cupy):
    with pytest.raises(rc.RegioncError, match="not enough GPU memory"):
        rc.jit(lambda x: np.tile(x, 2**42), backend="cuda")(cupy.asarray(noise(3)))


def test_running_out_of_memory_leaves_the_plan_usable(emulated):
    x, tile = noise(100), rc.jit(lambda x: np.tile(x, 9), backend="cuda")
    emulated.largest_allocation = 1000
    with pytest.raises(rc.RegioncError, match="not enough GPU memory"):
        tile(x)
    emulated.largest_allocation = 10_000
    assert_same_bits(tile(x), np.tile(x, 9))


@pytest.mark.parametrize("error", [emulation.CUDAError("cudaErrorMemoryAllocation", 2), MemoryError("std::bad_alloc")])
def test_running_out_of_memory_outside_cupys_pool_is_the_same_error(emulated, error):
    with pytest.raises(OutOfMemoryError, match="not enough"), device.reported():
        raise error


def test_threads_that_load_a_plan_at_once_share_its_constants(emulated, monkeypatch):
    executor, rivals = rc.compile(graph_of(lambda x: np.pad(x, 1), iota(3)))._executor("cuda"), []

    def overtaken(source):
        monkeypatch.setattr(device, "load", lambda source: SimpleNamespace(get_function=str))
        rivals.append(executor._load(True))
        return device.load(source)

    monkeypatch.setattr(device, "load", overtaken)
    assert executor._load(True)[2] is rivals[0][2]


def test_a_torch_tensor_runs_in_torchs_stream_with_no_copy(emulated, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", emulation.torch)
    monkeypatch.delattr(emulation.torch, "from_dlpack")  # results come from torch's own allocator
    x, pad = emulation.Tensor(emulation.asarray(iota(3, 4))), rc.jit(lambda x: np.pad(x.T, 1), backend="cuda")
    first = pad(x)
    emulated.transfers = 0
    results = first, pad(x), pad(x)
    assert ([launch.stream for launch in emulated.launches], emulated.transfers) == ([emulation.TORCH_STREAM] * 3, 0)
    for result in results:
        assert_same_bits(result.array.get(), np.pad(iota(3, 4).T, 1))
    with pytest.raises(rc.RegioncError, match="which torch cannot hold"):
        rc.jit(lambda x, y: y[::-1], backend="cuda")(x, iota(3, dtype="S3"))
    with monkeypatch.context() as patch:
        patch.setattr(x, "is_neg", lambda: True)
        with pytest.raises(rc.RegioncError, match="resolve_neg"):
            pad(x)
    x.requires_grad = True
    with pytest.raises(rc.RegioncError, match="require gradient"):
        pad(x)


def test_a_repeated_call_skips_the_checks_that_do_not_depend_on_addresses(cupy, monkeypatch):
    function = rc.jit(lambda x: np.pad(x[::2], 1, constant_values=9), backend="cuda")
    x, y = noise(8, 12), noise(8, 12, seed=1)
    plan, out = rc.compile(graph_of(np.transpose, x)), cupy.asarray(poisoned(x.T))

    def calls(host):
        array = cupy.asarray(host)
        assert_same_bits(function(array[::-1]).get(), np.pad(host[::-2], 1, constant_values=9))
        assert_same_bits(plan.run({"x0": array}, backend="cuda")["y0"].get(), host.T)
        assert plan.run({"x0": array}, backend="cuda", out={"y0": out})["y0"] is out
        assert_same_bits(out.get(), host.T)

    calls(x)
    with monkeypatch.context() as patch:
        patch.delattr("regionc.runtime.cuda.calls.run")
        calls(y)
    with pytest.raises(rc.RegioncError, match="lies within 'x0'"):
        plan.run({"x0": out.reshape(8, 12)}, backend="cuda", out={"y0": out})
    for _ in range(2):  # it is copied first, each time
        result = plan.run({"x0": cupy.asarray(x.T.copy()).transpose()}, backend="cuda")["y0"]
        assert_same_bits(result.get(), x.T)


def test_torch_on_a_side_stream(gpu):
    torch = pytest.importorskip("torch")
    transpose = rc.jit(np.transpose, backend="cuda")
    transpose(torch.zeros(4096, 4096, device="cuda"))
    with torch.cuda.stream(torch.cuda.Stream()):
        x = torch.ones(4096, 4096, device="cuda")
        for _ in range(20):  # work that a launch in another stream would overtake
            x = (x @ x).sin() + torch.arange(4096, device="cuda")
        assert torch.equal(transpose(x), x.T)


def test_a_transpose_of_more_than_2_to_the_31_elements(gpu):
    x = gpu.random.default_rng(0).integers(0, 256, (46_400, 46_400), "uint8")
    assert (rc.jit(np.transpose, backend="cuda")(x) == x.T).all()


def test_verify_and_explain_take_the_back_end(cupy):
    graph = graph_of(lambda x: np.roll(x.T, 2), iota(5, 6))
    report = rc.verify(graph, backend="cuda")
    assert report.proved
    assert "cuda executor" in str(report)
    assert "cuda back end" in str(rc.compile(graph).explain(measure=True, backend="cuda"))


def test_the_error_says_whether_cupy_or_the_gpu_is_missing(emulated, monkeypatch):
    def no_device():
        raise emulation.CUDAError("cudaErrorNoDevice")

    monkeypatch.setattr(emulation.cuda.runtime, "getDeviceCount", no_device)
    with pytest.raises(rc.RegioncError, match=r"no usable NVIDIA GPU \(cudaErrorNoDevice\)"):
        rc.jit(np.flip, backend="cuda")(iota(3))
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(rc.RegioncError, match=r"cannot import cupy.*pip install '\.\[cuda\]'"):
        rc.verify(graph_of(np.flip, iota(3)), backend="cuda")
    assert device.cupy.cache_info().currsize == 0
