"""The share of a seeded sweep that every run takes."""

import pytest


def seeds(count, of):
    """Parameters from 0 up to `of`. Those after the first `count` run with `-m large`."""
    return [*range(count), *(pytest.param(seed, marks=pytest.mark.large) for seed in range(count, of))]
