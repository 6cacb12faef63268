"""Indexed reads, scatters and irregular kernels, generated for other processors than this one."""

import numpy as np
import pytest

import regionc as rc
from regionc.codegen.llvm import compiled
from regionc.codegen.llvm.machine import Machine, assembly, host
from regionc.render import blend_splats, rasterize, setup_splats, texture, texture_grad
from regionc.runtime.native import executor
from tests.support import assert_close, graph_of, noise

SIZE = (19, 37)
OPERANDS = noise(20, 4) + np.float32([0, 0, 0, 2]), noise(1, 8, 8, 4)


def scene(positions, tex):
    buffer, uv = rasterize(positions[None], np.arange(18).reshape(6, 3), SIZE, [positions[:, :2]])
    mipmapped = texture(tex, uv, filter="linear-mipmap-linear", boundary="wrap", bias=buffer[..., 0])
    splats = setup_splats(positions, positions[:, 3], positions, abs(positions) * np.float32([1, 0, 1, 1]), SIZE)
    return buffer, texture(tex, uv), texture_grad(mipmapped, uv, tex.shape), blend_splats(*splats, SIZE)


@pytest.mark.parametrize(("cpu", "features"), [("x86-64", set()), ("haswell", {"avx2"})])
def test_a_scene_is_right_on_older_processors(cpu, features, monkeypatch):
    if not (host().is_x86 and features <= host().features):
        pytest.skip(f"this machine cannot run code for {cpu}")
    monkeypatch.setattr(executor, "host", lambda: Machine(host().triple, cpu, frozenset(features)))
    for actual, expected in zip(rc.jit(scene)(*OPERANDS), rc.jit(scene, backend="numpy")(*OPERANDS), strict=True):
        assert expected.any()
        assert_close(actual, expected)


def test_a_scene_compiles_to_vector_code_for_aarch64(monkeypatch):
    arm, listings = Machine("aarch64-unknown-linux-gnu", "generic", frozenset({"neon"})), []

    class Listing:
        def __init__(self, module, machine):
            listings.append(assembly(module, machine))

        def address(self, function):
            return 0

    monkeypatch.setattr(compiled, "Code", Listing)
    executor.NativeExecutor(rc.compile(graph_of(scene, *OPERANDS))._program, arm)
    assert ".4s" in "".join(listings)
    assert ".2d" in "".join(listings)
