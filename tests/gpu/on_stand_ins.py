"""Runs the tests for a real GPU on stand-ins. That finds their mistakes, and proves nothing of hardware."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from jobtop.units import GIB
from tests.support.cuda import stand_in_cuda

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, stand_in_cuda(Path(folder), 16 * GIB) as env:
        env |= {"JOBTOP_TEST_TORCH": sys.executable, "JOBTOP_TEST_REPLIES": folder, "LEAK_SECONDS": "30"}
        command = [sys.executable, "-m", "pytest", "-m", "gpu", "tests/gpu", *sys.argv[1:]]
        sys.exit(subprocess.call(command, env=os.environ | env))
