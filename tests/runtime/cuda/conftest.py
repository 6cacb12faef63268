import shutil
import sys

import pytest

from regionc.runtime.cuda import device
from tests.runtime.cuda import emulation


@pytest.fixture
def emulated(monkeypatch):
    """Puts the emulation in CuPy's place, and gives its record of what was done."""
    if not shutil.which("g++"):
        pytest.skip("needs g++")
    monkeypatch.setitem(sys.modules, "cupy", emulation)
    monkeypatch.setattr(emulation, "state", emulation.State())
    device.cupy.cache_clear()
    yield emulation.state
    device.cupy.cache_clear()


@pytest.fixture
def cupy(request):
    """The real one under --cuda=gpu, and otherwise the emulation."""
    if request.config.option.cuda != "gpu":
        request.getfixturevalue("emulated")
        yield emulation
        return
    with device.cupy().cuda.using_allocator(None):  # a pool would hide a stray access from compute-sanitizer
        yield device.cupy()


@pytest.fixture
def gpu(request):
    if request.config.option.cuda != "gpu":
        pytest.skip("needs a GPU, and --cuda=gpu")
    return device.cupy()
