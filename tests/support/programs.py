"""Programs that some tests need beyond Python and git."""

import os
import shutil

import pytest


def program(name):
    """Its path. Without it the test is skipped, except under `.ci/run`, which installs them all."""
    path = shutil.which(name, path=os.pathsep.join([os.environ["PATH"], "/usr/sbin", "/sbin"]))
    if path is None:
        (pytest.fail if os.environ.get("SKILLPACK_TEST_ALL") else pytest.skip)(f"{name} is not installed")
    return path
