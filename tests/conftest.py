import os
from pathlib import Path

import pytest
from hypothesis import settings

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=300)
settings.load_profile("seeded")


@pytest.fixture
def always_specialise(monkeypatch):
    """Give even the smallest copy its own generated kernel."""
    monkeypatch.setattr("regionc.backends.native.executor.SPECIALISE_BYTES", 0)


@pytest.fixture
def exported_models():
    """Transformers as torch exports them, which are too large to keep in the repository."""
    folder = Path(__file__).parents[2] / "shared" / "models"
    if not folder.is_dir():
        pytest.skip("the exported models are not beside the checkout")
    return folder
