"""Runs a test in a PID namespace of its own, where a rule can select nothing but the test's processes."""

import functools
import os
import subprocess
import sys

import pytest

from tests.support.needs import needs

INSIDE = "JOBTOP_TEST_ISOLATED"


@functools.cache
def unshare_command():
    """The prefix that starts a command as pid 1 of a new namespace, or None where that is not allowed."""
    command = ["unshare", "-pf" if os.geteuid() == 0 else "-pfr", "--mount-proc", "--kill-child"]
    try:
        subprocess.run([*command, "true"], check=True, capture_output=True)
    except (OSError, subprocess.CalledProcessError):
        return None
    return command


def rerun_isolated(item):
    """Run one test again in a child pytest, below a shell that is pid 1 and reaps orphans."""
    needs(unshare_command(), "a PID namespace")
    test = [sys.executable, "-m", "pytest", "-q", "-m", "", "-p", "no:cacheprovider", "-p", "no:xdist"]
    test += ["-p", "no:hypothesispytest", "--basetemp", str(item.funcargs["home"] / "isolated"), item.nodeid]
    result = subprocess.run(
        [*unshare_command(), "sh", "-c", '"$@"; exit', "init", *test],
        cwd=item.config.rootpath,
        env={k: v for k, v in os.environ.items() if not k.startswith("PYTEST_")} | {INSIDE: "1"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        check=False,
    )
    if result.returncode:
        pytest.fail(result.stdout, pytrace=False)
    if "1 skipped" in result.stdout:
        pytest.skip(result.stdout.rpartition("SKIPPED")[2].splitlines()[0])
