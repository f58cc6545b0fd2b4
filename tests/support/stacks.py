"""Made-up stacks, and a real launch whose ranks wait."""

import functools
import subprocess
import sys

import psutil

from jobtop.sample.stacks import Frame, Thread
from jobtop.sources.process import py_spy
from tests.support.needs import needs
from tests.support.processes import wait_until

PYTHON, PACKAGES = "/usr/lib/python3.12", "/env/lib/python3.12/site-packages"
_CALLS = {
    "all_reduce": f"{PACKAGES}/torch/distributed/distributed_c10d.py",
    "barrier": f"{PACKAGES}/torch/distributed/distributed_c10d.py",
    "init_process_group": f"{PACKAGES}/torch/distributed/distributed_c10d.py",
    "_try_get_data": f"{PACKAGES}/torch/utils/data/dataloader.py",
    "_run_once": f"{PYTHON}/asyncio/base_events.py",
    "get": f"{PYTHON}/queue.py",
    "join": f"{PYTHON}/threading.py",
    "serve_forever": f"{PYTHON}/socketserver.py",
}


def thread(function, line, call=None, wait="lock", **fields):
    """A main thread that holds still at a line of train.py, in a library's call if one is named."""
    frames = [Frame(_CALLS[call], 1, call, library=True)] if call else []
    frames += [Frame("/srv/train.py", line, function)] if function else []
    return Thread("", tuple(frames), **{"main": True, "held": True, "wait": wait, "wakes": 0} | fields)


@functools.cache
def _may_read_stacks():
    code = "print(flush=True); input()"
    with subprocess.Popen(
        [sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as child:
        child.stdout.readline()
        try:
            return bool(py_spy.dump(child.pid))
        except py_spy.StackError:
            return False
        finally:
            child.kill()


def needs_stacks():
    needs(_may_read_stacks(), "py-spy, and the right to trace a process")


def waiting_ranks(spawn, folder, mode="hangs", **options):
    """Start the launch, and return its launcher and the pids of its ranks."""
    library = folder / "site-packages"
    library.mkdir()
    (library / "collectives.py").write_text("import threading\ndef all_reduce(): threading.Event().wait()\n")
    launcher = spawn("waiting_ranks", mode, library, **options)
    pids = list(map(int, launcher.ready.split()))
    wait_until(lambda: all(psutil.Process(pid).status() == "sleeping" for pid in pids))
    return launcher, pids
