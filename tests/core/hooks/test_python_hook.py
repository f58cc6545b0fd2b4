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
    [
        ("work()", "nothing"),
        ("(t := threading.Thread(target=work, daemon=True)).start(); t.join()", "pending"),
        ("(t := threading.Thread(target=work)).start()\nwhile t.is_alive(): t.join(0.1)", "pending"),
    ],
    ids=["on the main thread", "on a thread that it joins", "on a thread that it joins in a loop"],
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
        "l = asyncio.new_event_loop(); l.add_signal_handler(15, l.stop); l.run_forever()",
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
    assert "never reached a safe point" in collection.reason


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


def test_a_write_that_is_blocked_is_not_cut_short(spawn):
    job = start(
        spawn, sys.executable, "-uc", "import os; print(os.getpid()); print('x' * 999_999)", env=HOOKED
    )
    wait_until(lambda: psutil.Process(job.pid).status() == "sleeping")
    assert collect(job.pid).outcome == "pending"
    assert len(job.stdout.read()) == 1_000_000


@pytest.mark.parametrize(
    "version", [None, *(pytest.param(version, marks=pytest.mark.component) for version in ("3.8", "3.15"))]
)
def test_a_finalizer_can_write_to_the_file_that_the_job_is_writing_to(spawn, version):
    code = """
import gc, os, select
gc.disable()
log, made, closed = open(os.devnull, "w"), 0, []
class Resource:
    def __del__(self): closed.append(print("closed", file=log, flush=True))
print(os.getpid(), flush=True)
while not select.select([0], [], [], 0)[0]:
    resource = Resource(); resource.itself = resource; made += 1
    for _ in range(300): log.write("step"); log.flush()
del resource; gc.collect(); print(made - len(closed))
"""
    job = start(spawn, python(version) if version else sys.executable, "-c", code, env=HOOKED)
    assert all(collect(job.pid, wait=30).finished for _ in range(10))
    assert job.communicate("\n")[0] == "0\n"


def test_a_job_has_no_hook_while_any_signal_would_wake_it(spawn):
    code = """
import os, signal
signal.set_wakeup_fd(os.pipe2(os.O_NONBLOCK)[1]); print(os.getpid(), flush=True); input()
signal.set_wakeup_fd(-1); print("well", flush=True); input()
"""
    job = start(spawn, sys.executable, "-c", code, env=HOOKED)
    assert gc(job.pid)["status"] == 3
    assert is_well(job)
    assert collect(job.pid, wait=30).finished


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
