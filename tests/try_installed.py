"""Tries an installed jobtop away from the checkout, on all that needs a file of the wheel that is not Python.

python -m tests.try_installed PATH_TO_JOBTOP
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.terminal import ESCAPE, Terminal

HOOKED = "import os; assert any('jobtop-gc' in os.path.realpath(f.path) for f in os.scandir('/proc/self/fd'))"


def main(jobtop):
    with Terminal(jobtop, "demo") as terminal:
        terminal.wait_for("ZOMBIE")
        terminal.type("r")
        terminal.wait_for("(?i)metadata files|verdict")
        terminal.type(ESCAPE)
        terminal.wait_for("ZOMBIE")
        terminal.type("q")
        assert terminal.wait_for_exit() == 0
    subprocess.run([jobtop, "run", "--record", "job.jobtop", "--", sys.executable, "-c", HOOKED], check=True)
    subprocess.run([jobtop, "report", "job.jobtop", "--json", "--html", "job.html"], check=True)
    assert "exited" in Path("job.html").read_text()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ.update(XDG_STATE_HOME=folder, XDG_CONFIG_HOME=folder)
        main(sys.argv[1])
