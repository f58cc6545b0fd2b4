"""Takes every picture from the running app: `python -m screenshots.make`, as root, from the top folder.

It needs a cgroup v1 memory controller, gcc, rsvg-convert, DejaVu Sans Mono and the PyTorch of `.ci/install`,
and takes five minutes. The arguments `node`, `why` and `leak` take only those parts; `leak` is the recording.
"""

import sys
import tempfile
from pathlib import Path

from screenshots import picture
from screenshots.recording import record
from screenshots.stage import HERE, NAMESPACES, check, own_cgroup, settings, watch
from tests.support.gpus import StandInDriver
from tests.support.needs import needs_installed
from tests.support.processes import JOBTOP
from tests.support.terminal import DOWN, END, ENTER, ESCAPE, Terminal


def shoot(terminal, name, keys, expected):
    for key in keys:
        terminal.type(key)
        watch(terminal, 0.5)
    terminal.wait_for(expected, seconds=90)
    check(terminal)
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
        env = settings(folder)
        with Terminal(
            *NAMESPACES, "--net", "sh", "-c", script, *arguments, size=(120, 19), env=env
        ) as terminal:
            terminal.wait_for("no progress", seconds=180)
            shoot(terminal, "why", ["w"], "still, waiting")


def take_node():
    with tempfile.TemporaryDirectory() as folder, own_cgroup() as enter:
        env = StandInDriver(Path(folder), *(f"gpu {index} total=80G" for index in range(8))).env
        command = *enter, *NAMESPACES, sys.executable, HERE / "node.py"
        with Terminal(*command, size=(160, 42), env=env | settings(folder)) as terminal:
            take_all(terminal)


PARTS = {"node": take_node, "why": take_why, "leak": record}

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
