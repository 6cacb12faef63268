import gc
import importlib
import os
import random
import sys
from collections import defaultdict
from pathlib import Path

import pytest
from hypothesis import settings

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ["REGIONC_CACHE_DIR"] = ""  # planted bugs must reach no other test, and never the user's own cache
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or every subprocess would compile the package again
gc.set_threshold(5_000)  # most of the objects that planning makes are gone by then
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=300)
settings.load_profile("seeded")


def pytest_addoption(parser):
    help = "also run the tests of every executor on the cuda back end: on a GPU, or emulated on the processor"
    parser.addoption("--cuda", choices=["gpu", "emulated"], help=help)
    parser.addoption("--cases", type=int, metavar="N", help="a quick pass: at most N cases of each parametrised test")
    parser.addoption("--report-model", metavar="FILE", help="a Swin2SR export, on which to test the report's page")


def pytest_configure(config):
    from tests import support

    if config.option.cuda:
        support.BACKENDS += ("cuda",)
    if config.option.cuda == "emulated":
        sys.modules["cupy"] = importlib.import_module("tests.runtime.cuda.emulation")
    elif config.option.cuda == "gpu":
        importlib.import_module("regionc.runtime.cuda.device").cupy()  # fail at once, and not by skipping


@pytest.hookimpl(trylast=True)  # after -k and -m
def pytest_collection_modifyitems(config, items):
    if config.option.cases is None:
        return
    tests = defaultdict(list)
    for item in items:
        tests[item.nodeid.partition("[")[0]].append(item)
    dropped = set()
    for name, cases in tests.items():
        random.Random(name).shuffle(cases)
        dropped.update(cases[config.option.cases :])
    config.hook.pytest_deselected(items=list(dropped))
    items[:] = [item for item in items if item not in dropped]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    """The cuda back end takes its turn last, and refuses a function that changes an argument."""
    try:
        return (yield)
    except Exception as error:
        refusal = "the cuda back end cannot change an argument"
        if item.config.option.cuda and refusal in f"{error} {error.__context__}":
            pytest.skip(refusal)
        raise


@pytest.fixture(autouse=True, scope="module")
def frozen_heap():
    """Libraries, cases and caches live to the end. Scanning them would cost each full collection most of a second."""
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True)
def own_kernels():
    """No test runs what another has compiled, perhaps with a bug planted."""
    from regionc.runtime.native.store import forget_kernels

    forget_kernels()
    yield
    forget_kernels()


@pytest.fixture
def always_specialise(monkeypatch):
    """Give even the smallest copy or nest its own generated kernel."""
    monkeypatch.setattr("regionc.codegen.cuda.launches.SPECIALISE_BYTES", 0)
    monkeypatch.setattr("regionc.runtime.native.executor.share", lambda uses, target: {})


@pytest.fixture
def use_kernels(monkeypatch):
    """A function that makes later plans run on their `own` kernels, or on shared `scalar` or `vector` ones."""
    from regionc.codegen.cpu import sharing

    def use(kind):
        def share(uses, target):
            ways = {} if kind == "own" else sharing._all_ways(uses, target)
            return {r: [(way.scalar if kind == "scalar" else way.fastest).member for way in ways[r]] for r in ways}

        monkeypatch.setattr("regionc.runtime.native.executor.share", share)

    return use


@pytest.fixture
def many_processors(monkeypatch):
    """Let a run have every thread that it asks for."""
    monkeypatch.setattr("regionc.host.processors._processors", lambda moment: 64)


@pytest.fixture
def exported_models():
    """Transformers as torch exports them, which are too large to keep in the repository."""
    folder = Path(__file__).parents[2] / "shared" / "models"
    if not folder.is_dir():
        pytest.skip("the exported models are not beside the checkout")
    return folder
