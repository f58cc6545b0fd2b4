"""Joins the stand-ins for PyTorch, nvidia-smi and the driver, as one GPU whose memory follows its jobs."""

import contextlib
import fcntl
import os
import threading

from tests.support.gpus import StandInDriver
from tests.support.needs import RIGS

FOLDER = RIGS / "stand_in_cuda"


@contextlib.contextmanager
def stand_in_cuda(folder, total, others=()):
    """Yields the environment that uses it. `others` are the pids and sizes of further processes on it."""
    driver, done = StandInDriver(folder), threading.Event()

    def update():
        uses = [*_uses(folder), *((pid, size, 0) for pid, size in others)]
        used, busy = sum(size for _, size, _ in uses), max((busy for _, _, busy in uses), default=0)
        processes = (f"proc 0 pid={pid} bytes={size} util={busy}" for pid, size, busy in uses)
        driver.set(f"gpu 0 uuid=GPU-5ca1ab1e total={total} used={used} util={busy}", *processes)

    def follow():
        while not done.wait(0.05):
            update()

    update()
    (follower := threading.Thread(target=follow)).start()
    try:
        yield driver.env | {"PYTHONPATH": str(FOLDER), "PATH": f"{FOLDER}:{os.environ['PATH']}"}
    finally:
        done.set()
        follower.join()


def _uses(folder):
    """A fork inherits the lock, and so keeps a dead parent's memory as it does on a real GPU."""
    for path in folder.glob("*.cuda"):
        with path.open() as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                if words := file.read().split():
                    yield int(path.stem), *map(int, words)
