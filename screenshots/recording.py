"""Records a real torchrun job that leaks under a cgroup limit, as jobtop finds, explains and saves it."""

import re
import tempfile
from pathlib import Path

import pyte

from screenshots import picture
from screenshots.stage import HERE, NAMESPACES, check, own_cgroup, settings, watch
from tests.support.needs import needs_installed
from tests.support.processes import JOBTOP, wait_until
from tests.support.terminal import ENTER, ESCAPE, RIGHT, Terminal

COLUMNS, LINES = 80, 18
LIMIT = 1536 << 20
SCRIPT = f"""set -e; hostname node-07; ip link set lo up
    echo 127.0.0.1 localhost node-07 > "$3/hosts"; mount --bind "$3/hosts" /etc/hosts
    cgroups=/sys/fs/cgroup/memory; umount $cgroups; mount -t cgroup -o memory cgroup $cgroups
    mkdir $cgroups/train; echo {LIMIT} > $cgroups/train/memory.limit_in_bytes
    cp -r "$0"/*.py "$3"; mount --bind "$3" /srv; cd /srv
    (echo 0 > $cgroups/train/cgroup.procs; export GLOO_SOCKET_IFNAME=lo
     exec setsid "$1" --nproc-per-node=2 train.py >/dev/null 2>&1) &
    "$2"; clear; PS4='$ '; set -x; ls -sh1 *.pt"""


class Film:
    """The screens that a terminal showed, each above a caption."""

    def __init__(self, terminal):
        self.terminal, self.frames = terminal, []

    def add(self, caption, seconds):
        check(self.terminal)
        below = pyte.Screen(COLUMNS, 2)
        pyte.Stream(below).feed(f"\r\n\x1b[1;30;46m{caption.center(COLUMNS)}")
        self.frames.append((picture.rows_of(self.terminal.screen) + picture.rows_of(below), seconds))

    def press(self, keys, expected, caption, seconds):
        for key in keys:
            self.terminal.type(key)
            watch(self.terminal, 1.5)
        self.terminal.wait_for(expected, seconds=90)
        self.add(caption, seconds)

    def hurry(self, until, caption):
        """Go at about ten times the speed until the screen shows this."""
        for _ in range(100):
            if re.search(until, self.terminal.read()):
                return
            self.add(caption, 0.3)
            watch(self.terminal, 3)
        self.terminal.wait_for(until)


def record():
    torchrun = needs_installed("torch", "bin/torchrun")
    with tempfile.TemporaryDirectory() as folder, own_cgroup() as enter:
        command = (
            *enter,
            *NAMESPACES,
            "--net",
            "sh",
            "-c",
            SCRIPT,
            HERE / "leaking_job",
            torchrun,
            JOBTOP,
            folder,
        )
        with Terminal(*command, size=(COLUMNS, LINES), env=settings(folder)) as terminal:
            film = Film(terminal)
            terminal.wait_for("rank 1", seconds=120)
            film.hurry("reaches its", "A real PyTorch job in a cgroup, sped up")
            film.press([], "reaches its", "jobtop finds the leak, and says when it will be fatal", 4)
            film.press(["w"], "m looks for", "w asks why", 2.5)
            film.press(["m", RIGHT], "Code will run", "m looks at its memory, and asks first", 2.5)
            film.press([ENTER], "predictions grows", "The variable and its line, with no restart", 5)
            film.press([ESCAPE, "C"], "checkpoint", "C saves the job before the limit ends it", 2.5)
            film.press(
                ["s", RIGHT], "SIGUSR1 to 2", "The ranks get the signal, and the launcher does not", 3.5
            )
            film.press([ENTER], "[Ss]ent", "The ranks get the signal, and the launcher does not", 2)
            wait_until(lambda: terminal.read() and len(list(Path(folder).glob("rank?.pt"))) == 2)
            film.press([ESCAPE, "q"], r"K rank1\.pt", "Both ranks wrote a checkpoint in time", 3)
    picture.animate(film.frames, COLUMNS, HERE / "leak.svg")
