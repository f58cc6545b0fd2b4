import contextlib
import os
import signal
import sqlite3
import subprocess
import sys
from unittest import mock

import psutil
import pytest

from jobtop.actions.gate import Gate
from jobtop.actions.gc import GcRequest, apply
from jobtop.config import Config
from jobtop.sources.linux.procfs import Procfs
from jobtop.units import MIB
from tests.support.collecting import HOOKED, gc, is_well, python, start, start_garbage
from tests.support.processes import JOBTOP, WORKLOADS, run_jobtop, wait_until


def run_hooked(code, *flags, path=None):
    variables = {"PYTHONPATH": os.pathsep.join(filter(None, [HOOKED["PYTHONPATH"], path]))}
    command = [sys.executable, *flags, "-c", code]
    return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True, check=False)


def collect(pid, wait=0.5):
    """One automatic collection, which is given less time to answer than a real one has."""
    gate = Gate(Config())
    with mock.patch.object(apply, "AUTOMATIC_TIMEOUT", wait):
        return gate.apply(gate.plan(GcRequest((Procfs().find(pid),), automatic=True))).collections[0]


def test_memory_really_returns_to_the_system(spawn):
    code = "import gc, os\ngc.disable()\nfor _ in range(100_000): c = [b'x' * (1000 + _ % 2)]; c.append(c)\n"
    job = start(spawn, sys.executable, "-c", f"{code}print(os.getpid(), flush=True); input()", env=HOOKED)
    before = psutil.Process(job.pid).memory_info().rss
    result = gc(job.pid)
    fall = before - psutil.Process(job.pid).memory_info().rss
    assert (result["outcome"], result["status"]) == ("freed", 0)
    assert fall > 90 * MIB
    assert result["freed"] == pytest.approx(fall, abs=5 * MIB)


@pytest.mark.component
@pytest.mark.parametrize("version", ["3.8", "3.15"])
def test_run_hooks_a_python_that_has_no_jobtop(spawn, version):
    job = start(spawn, JOBTOP, "run", "--", python(version), WORKLOADS / "garbage.py", "working", "fork")
    assert gc(job.job)["freed"] > 90 * MIB


def test_finalizers_run_on_a_main_thread_that_is_at_work(spawn):
    job = start_garbage(spawn, "working", "finalizer", env=HOOKED)
    assert gc(job.pid)["outcome"] == "freed"
    assert job.stdout.readline() == "finalized on main\n"


SQLITE_GARBAGE = """
import gc, os, sqlite3, sys, threading, time
gc.disable()
class Batch:
    def __init__(self):
        self.itself, self.db = self, sqlite3.connect("rows.db")
        self.db.execute("create table rows (n)")
        self.db.executemany("insert into rows values (?)", [(n,) for n in range(100)])
    def __del__(self):
        self.db.commit()
def work():
    Batch()
    print(os.getpid(), flush=True)
    input()
    gc.collect()
"""


@pytest.mark.parametrize(
    ("call", "outcome"),
    [("work()", "nothing"), ("(t := threading.Thread(target=work)).start(); t.join()", "pending")],
    ids=["on the main thread", "on a thread that the main one waits for"],
)
def test_a_finalizer_that_is_bound_to_its_thread_loses_nothing(spawn, tmp_path, call, outcome):
    job = start(spawn, sys.executable, "-c", SQLITE_GARBAGE + call, env=HOOKED, cwd=tmp_path)
    assert collect(job.pid, wait=0.5 if outcome == "pending" else 30).outcome == outcome
    job.communicate("\n")
    with contextlib.closing(sqlite3.connect(tmp_path / "rows.db")) as db:
        assert db.execute("select count(*) from rows").fetchone() == (100,)


@pytest.mark.parametrize(
    "wait",
    [
        "time.sleep(600)",
        "subprocess.run(['cat'])",
        "threading.Event().wait()",
        "asyncio.run(asyncio.sleep(600))",
    ],
)
def test_a_main_thread_that_waits_in_python_collects_and_waits_on(spawn, wait):
    code = (
        f"import asyncio, os, subprocess, threading, time; print(os.getpid(), flush=True); {wait}; print(1)"
    )
    job = start(spawn, sys.executable, "-uc", code, env=HOOKED)
    wait_until(lambda: psutil.Process(job.pid).status() == "sleeping")
    assert collect(job.pid, wait=30).finished
    wait_until(lambda: psutil.Process(job.pid).status() == "sleeping")
    assert job.poll() is None


@pytest.mark.parametrize(
    "wait",
    [
        "libc.sleep(600)",
        "libc.read(0, ctypes.create_string_buffer(1), 1)",
        "libc.poll(0, 0, -1)",
        "signal.pause()",
        "signal.pthread_sigmask(0, signal.valid_signals()); signal.sigwait(signal.valid_signals())",
    ],
)
def test_a_wait_that_a_signal_would_end_is_left_alone(spawn, wait):
    code = f"import ctypes, os, signal; libc = ctypes.CDLL(None); print(os.getpid(), flush=True); {wait}"
    job = start(spawn, sys.executable, "-c", code, env=HOOKED)
    process = psutil.Process(job.pid)
    wait_until(lambda: process.status() == "sleeping")
    before = process.num_ctx_switches().voluntary
    collection = collect(job.pid)
    assert (collection.outcome, process.num_ctx_switches().voluntary) == ("pending", before)
    assert "did not come round" in collection.reason


def test_a_job_that_takes_every_signal_for_itself_is_not_sent_one(spawn):
    code = """
import os, signal
before = [signal.signal(n, lambda *_: os._exit(9)) for n in signal.valid_signals() - {9, 19}]
print(os.getpid(), flush=True)
while True: print(input(), flush=True)
"""
    job = start(spawn, sys.executable, "-c", code, env=HOOKED)
    assert gc(job.pid)["status"] == 3
    assert is_well(job)


def test_a_finalizer_can_print_although_the_job_was_blocked_in_a_print(spawn):
    code = """
import gc, os
gc.disable()
class Loud:
    def __del__(self): print("finalized")
loud = Loud(); loud.itself = loud; del loud
print(os.getpid(), flush=True)
print("x" * (1 << 20)); input(); gc.collect()
"""
    job = start(spawn, sys.executable, "-c", code, env=HOOKED | {"PYTHONUNBUFFERED": ""})
    wait_until(lambda: psutil.Process(job.pid).status() == "sleeping")
    assert collect(job.pid).outcome == "pending"
    assert job.communicate("\n")[0].endswith("x\nfinalized\n")


def test_a_forked_child_collects_for_itself(spawn):
    job = start_garbage(spawn, "fork", "working", env=HOOKED)
    assert job.job != job.pid
    assert gc(job.job)["freed"] > 90 * MIB


def test_an_existing_sitecustomize_still_runs(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("print('mine')\nVALUE = 4")
    code = "import sitecustomize, sys; print(sitecustomize.VALUE, any('hooks' in p for p in sys.path))"
    result = run_hooked(code, path=str(tmp_path))
    assert (result.stdout, result.stderr) == ("mine\n4 False\n", "")


def test_a_job_that_reuses_the_hooks_descriptors_is_not_written_to(spawn):
    code = """
import os
reader, writer = os.pipe2(os.O_NONBLOCK)
os.dup2(reader, 100); os.dup2(writer, 101)
print(os.getpid(), flush=True); input()
os.write(writer, b"mine"); print(os.read(reader, 99), flush=True)
"""
    job = start(spawn, sys.executable, "-c", code, env=HOOKED)
    assert gc(job.pid)["status"] == 3
    assert job.communicate("\n")[0] == "b'mine'\n"


def test_ctrl_c_during_a_collection_reaches_the_job(spawn):
    code = """
import gc, os, signal, time
collect = gc.collect
gc.collect = lambda: (signal.raise_signal(signal.SIGINT), collect())
signal.signal(signal.SIGINT, signal.default_int_handler)
print(os.getpid(), flush=True)
while True: time.sleep(0.01)
"""
    job = start(spawn, sys.executable, "-c", code, env=HOOKED, stderr=subprocess.DEVNULL)
    gc(job.pid)
    assert job.wait(30) == -signal.SIGINT


def test_one_import_opts_a_program_in(spawn, tmp_path):
    (tmp_path / "jobtop_gc.py").write_text(run_jobtop("gc", "--hook", "python").stdout)
    code = f"import jobtop_gc\n{(WORKLOADS / 'garbage.py').read_text()}"
    job = start(spawn, sys.executable, "-c", code, "working", cwd=tmp_path)
    assert gc(job.pid)["freed"] > 90 * MIB


def test_the_cuda_cache_is_emptied_only_on_request(spawn):
    code = """
import os, sys, time, types
reserved = [3 << 30]
sys.modules["torch"] = types.SimpleNamespace(cuda=types.SimpleNamespace(
    is_initialized=lambda: True, device_count=lambda: 1, memory_reserved=reserved.__getitem__,
    empty_cache=lambda: reserved.insert(0, 1 << 30)))
print(os.getpid(), flush=True)
while True: time.sleep(0.01)
"""
    job = start(spawn, sys.executable, "-c", code, env=HOOKED)
    assert "GPU" not in gc(job.pid)["reason"]
    assert "released 2G of GPU memory" in gc(job.pid, "--cuda")["reason"]
