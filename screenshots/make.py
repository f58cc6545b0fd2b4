"""Takes every screenshot from the running app: `python -m screenshots.make`, as root, from the top folder.

It needs a cgroup v1 memory controller, gcc, rsvg-convert, DejaVu Sans Mono and the PyTorch of `.ci/install`,
and takes three minutes. With the argument `why` it takes only that picture.
"""

import re
import sys
import tempfile
import time
from pathlib import Path

from screenshots import picture
from tests.support.cgroups import Cgroup
from tests.support.gpus import StandInDriver
from tests.support.needs import needs_installed
from tests.support.processes import JOBTOP, wait_until
from tests.support.terminal import DOWN, END, ENTER, ESCAPE, Terminal

HERE = Path(__file__).parent
NAMESPACES = ("unshare", "--pid", "--fork", "--mount-proc", "--uts", "--cgroup", "--kill-child")


def watch(terminal, seconds):
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        terminal.read(0.1)


def shoot(terminal, name, keys, expected):
    for key in keys:
        terminal.type(key)
        watch(terminal, 0.5)
    terminal.wait_for(expected, seconds=90)
    # The host's memory is real, so other work on it can raise a finding of its own for a while.
    wait_until(lambda: not re.search(r"! RAM|RAM .{0,20}OOM", terminal.read(0.15)), seconds=90)
    assert not any(path in terminal.read(0.15) for path in (str(HERE.parent), sys.base_prefix))
    picture.save(terminal.screen, HERE / f"{name}.png")


def take_all(terminal):
    terminal.wait_for("COMMAND", seconds=60)
    watch(terminal, 65)
    shoot(terminal, "main", [], "reaches its")
    terminal.resize(80, 24)
    shoot(terminal, "small", [ESCAPE], "reaches its")
    shoot(terminal, "gpus", ["G"], r"(?s)\A(?!.*Not (read|measured) yet).*NVLink")
    terminal.type(ESCAPE)
    watch(terminal, 0.5)
    terminal.resize(160, 48)
    shoot(terminal, "details", ["Z", "/train.py", ENTER, END, ENTER], "waits on|threads")
    terminal.resize(120, 36)
    shoot(terminal, "limits", [ESCAPE, ESCAPE, ESCAPE, "l"], "what grows")
    shoot(terminal, "kill", [ESCAPE, "k"], "SIGTERM to")
    terminal.resize(80, 24)
    terminal.type("\x03")
    watch(terminal, 25)
    shoot(terminal, "ascii", [DOWN], "reaches its")
    terminal.type("q")
    terminal.wait_for_exit()


def take_why():
    """Find a hang from the screen, in a real torchrun job that was started without jobtop."""
    script = """ip link set lo up; mount -t tmpfs tmpfs /srv; cp -r "$0" /srv/llm; cd /srv/llm
        GLOO_SOCKET_IFNAME=lo setsid "$1" -m torch.distributed.run --nproc-per-node=4 train.py 2>/dev/null &
        "$2" --attach $!"""
    arguments = HERE / "hung_job", needs_installed("torch", "bin/python"), JOBTOP
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "jobtop").mkdir()
        Path(folder, "jobtop/config.toml").write_text('[findings]\nstall_after = "10s"\n')
        env = {"XDG_CONFIG_HOME": folder, "XDG_STATE_HOME": folder, "COLORTERM": "truecolor"}
        with Terminal(
            *NAMESPACES, "--net", "sh", "-c", script, *arguments, size=(120, 19), env=env
        ) as terminal:
            terminal.wait_for("no progress", seconds=180)
            shoot(terminal, "why", ["w"], "still, waiting")


def main():
    cgroup = Cgroup()
    with tempfile.TemporaryDirectory() as folder:
        env = StandInDriver(Path(folder), *(f"gpu {index} total=80G" for index in range(8))).env
        env |= {"XDG_CONFIG_HOME": folder, "XDG_STATE_HOME": folder, "COLORTERM": "truecolor"}
        enter = ("sh", "-c", f'echo 0 > {cgroup.folder}/cgroup.procs && exec "$@"', "sh")
        try:
            with Terminal(
                *enter, *NAMESPACES, sys.executable, HERE / "node.py", size=(160, 48), env=env
            ) as terminal:
                take_all(terminal)
        finally:
            for inner in filter(Path.is_dir, cgroup.folder.iterdir()):
                wait_until(lambda inner=inner: not (inner / "cgroup.procs").read_text())
                inner.rmdir()
            cgroup.remove()


if __name__ == "__main__":
    if sys.argv[1:] != ["why"]:
        main()
    take_why()
