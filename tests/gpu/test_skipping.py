import os
import subprocess
import sys

import pytest


@pytest.mark.component
def test_without_a_gpu_its_tests_skip_even_where_skips_fail(pytestconfig):
    command = [sys.executable, "-m", "pytest", "-q", "-m", "gpu", "-p", "no:cacheprovider", "tests/gpu"]
    env = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
    env |= {"JOBTOP_TEST_NO_SKIPS": "1", "PATH": ""}
    output = subprocess.check_output(command, cwd=pytestconfig.rootpath, env=env, text=True)
    assert "needs an NVIDIA GPU" in output
    assert "passed" not in output
