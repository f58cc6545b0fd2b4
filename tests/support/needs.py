"""Skips a test that this machine cannot run. CI installs everything, so there it fails instead."""

import os
import shutil
from pathlib import Path

import pytest

RIGS = Path(__file__).parents[1] / "rigs"
# Found before any test moves the home folder.
CACHE_HOME = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
INSTALLED = CACHE_HOME / "jobtop-rigs"


def needs(condition, what):
    if not condition:
        (pytest.fail if os.environ.get("JOBTOP_TEST_NO_SKIPS") else pytest.skip)(f"needs {what}")


def needs_root():
    needs(os.geteuid() == 0, "root")


def needs_program(name):
    path = shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin")
    needs(path, name)
    return path


def needs_installed(name, relative_path):
    """A file that `.ci/install-NAME` puts in place."""
    path = INSTALLED / name / relative_path
    needs(path.exists(), f"{name}, from .ci/install-{name}")
    return path
