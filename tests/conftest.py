"""Programs that only some tests need."""

import os
import shutil

import pytest


@pytest.fixture(scope="session")
def chromium():
    """The path of Chromium. Without it a test is skipped, except in CI, where it fails."""
    path = shutil.which("chromium")
    if path is None:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("Chromium is not on PATH")
    return path
