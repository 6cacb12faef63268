import sys
from contextlib import contextmanager
from unittest import mock

import pytest


@contextmanager
def files_limited_to(nbytes):
    """Writing beyond that size fails, as on a full disk."""
    resource = pytest.importorskip("resource")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (nbytes, before[1]))
    try:
        with mock.patch.object(sys, "dont_write_bytecode", True):  # an import would leave a truncated file behind
            yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
