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
LEAK = """
import time
kept = []
print(flush=True)
while True:
    kept.append(b"x" * (len(kept) + 50_000))
    time.sleep(0.02)
"""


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
    Path("leak.py").write_text(LEAK)
    with subprocess.Popen([Path(jobtop).with_name("python"), "leak.py"], stdout=subprocess.PIPE) as job:
        try:
            job.stdout.readline()
            answer = subprocess.check_output([jobtop, "why", str(job.pid), "--yes"], text=True)
        finally:
            job.kill()
    assert "kept grows" in answer, answer


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ.update(XDG_STATE_HOME=folder, XDG_CONFIG_HOME=folder)
        main(sys.argv[1])
