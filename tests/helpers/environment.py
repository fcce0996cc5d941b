"""Paths and requirements of the test environment."""

import os
from pathlib import Path

import pytest

PROJECT_DIRECTORY = Path(__file__).resolve().parents[2]
FIXTURE_DIRECTORY = PROJECT_DIRECTORY / "tests/fixtures"


def skip_or_fail(reason):
    """Skip a test whose requirement is missing. In CI, where none may be missing, fail it."""
    if os.environ.get("CI") == "true":
        pytest.fail(reason)
    pytest.skip(reason)
