import contextlib
import fcntl
import itertools
import json
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from jobtop.actions import audit
from jobtop.actions.gate import Gate
from jobtop.actions.gc import GcRequest
from jobtop.actions.inject import late
from jobtop.actions.inject.planning import plan_route
from jobtop.actions.inject.session import PendingError, Session
from jobtop.actions.inject.target_process import TargetProcess
from jobtop.config import Config
from jobtop.errors import RefusedError
from jobtop.live import LiveFeed, Scope
from jobtop.sources.linux.procfs import Procfs
from jobtop.sources.process import cpython, py_spy
from jobtop.units import MIB
from tests.support.collecting import gc, is_well, needs_late_hooks, python, start, start_garbage
from tests.support.needs import needs, needs_program, needs_root
from tests.support.processes import JOBTOP, wait_until

# It echoes its input, and runs Python code a hundred times a second meanwhile.
WORK = """
import os, select, sys
def work():
    print(os.getpid(), flush=True)
    while True:
        if select.select([0], [], [], 0.01)[0]: print(input(), flush=True)
"""
OTHERS = ("3.9", "3.10", "3.11", "3.12", "3.13.0", "3.13", "3.15")
VERSIONS = [None, *(pytest.param(version, marks=pytest.mark.component) for version in OTHERS)]


@pytest.fixture(autouse=True)
def _supported():
    needs_late_hooks()


@pytest.fixture
def job(spawn):
    def started(code="work()", version=None, **options):
        return start(spawn, python(version) if version else sys.executable, "-c", WORK + code, **options)

    return started


@pytest.fixture
def pid_inside(tmp_path):
    (module := tmp_path / "module.py").write_text("from os import getpid")

    def ask(pid, timeout=30):
        with Session(plan_route(Procfs().find(pid)), module) as session:
            return session.call("getpid", answer=int, timeout=timeout)

    return ask


def plan(pid, **options):
    return Gate(Config()).plan(GcRequest((Procfs().find(pid),), **options))


def collect(pid):
    return Gate(Config()).apply(plan(pid)).collections[0]


def test_it_happens_only_after_a_yes_and_is_audited(spawn):
    job = start_garbage(spawn, "working", "finalizer")
    assert gc(job.pid)["status"] == gc(job.pid, "--yes", "--read-only")["status"] == 3
    with pytest.raises(RefusedError, match="has no hook"):
        plan(job.pid, automatic=True)
    assert plan_route(Procfs().find(job.pid)).late
    assert gc(job.pid, "--yes")["freed"] > 90 * MIB
    assert job.stdout.readline() == "finalized on main\n"
    started = json.loads(audit.path().read_text().splitlines()[-2])
    assert started["plan"]["targets"][0]["way"] in ("late-hook", "remote-exec")
    assert plan(job.pid).targets[0].way == "hook"


@pytest.mark.parametrize("version", VERSIONS)
def test_a_running_python_gets_a_hook_and_no_thread(job, pid_inside, version):
    running = job(version=version, stderr=subprocess.STDOUT)
    assert pid_inside(running.pid) == running.pid
    assert not plan_route(Procfs().find(running.pid)).late
    assert psutil.Process(running.pid).num_threads() == 1
    assert is_well(running)


@pytest.mark.parametrize("version", VERSIONS[:-1])  # sys.remote_exec refuses such a child
def test_a_child_that_another_thread_forked_gets_a_hook_of_its_own(job, pid_inside, version):
    code = "import threading; threading.Thread(target=lambda: os.wait() if os.fork() else work()).start()"
    parent = job(code, version, stderr=subprocess.DEVNULL)
    assert pid_inside(parent.job) == parent.job != parent.pid
    assert plan_route(Procfs().find(parent.pid)).late


@pytest.mark.parametrize("version", VERSIONS)
def test_an_exception_from_the_jobs_signal_handler_reaches_the_job(job, version):
    code = """
import gc, signal
def stop(*_): raise LookupError("mine")
signal.signal(signal.SIGTERM, stop)
gc.collect = lambda: signal.raise_signal(signal.SIGTERM)
try: work()
except LookupError as error: print(error, [name for name in dir() if len(name) == 1], flush=True); input()
"""
    running = job(code, version, stderr=subprocess.STDOUT)
    proc = TargetProcess(Procfs(), Procfs().find(running.pid))
    with contextlib.closing(late.Installation(proc, 30, collect=True)):
        assert running.stdout.readline() == "mine []\n"


@pytest.mark.component
def test_debians_static_python_as_another_user_in_a_container_whose_program_was_replaced(spawn, pid_inside):
    needs_root()
    needs(Path("/usr/bin/python3").exists(), "the system's Python")
    script = (
        'mount -t tmpfs none /mnt; cp /usr/bin/python3 /mnt; exec setpriv --reuid 65534 /mnt/python3 -c "$0"'
    )
    command = [needs_program("unshare"), "-mpf", "--mount-proc", "--kill-child", "sh", "-c", script]
    outer = start(spawn, *command, f"{WORK}work()", cwd="/")
    [inner] = psutil.Process(outer.pid).children()
    Path(f"/proc/{inner.pid}/root/mnt/python3").unlink()
    shutil.copy("/bin/cat", f"/proc/{inner.pid}/root/mnt/python3")
    assert pid_inside(inner.pid) == 1
    assert is_well(outer)


def test_a_call_that_runs_after_jobtop_has_given_up_does_nothing(job, pid_inside):
    running = job("print(os.getpid(), flush=True); input(); work()")
    wait_until(lambda: psutil.Process(running.pid).status() == "sleeping")
    switches = psutil.Process(running.pid).num_ctx_switches()
    for _ in range(2):
        with pytest.raises(PendingError, match="has not run Python code"):
            pid_inside(running.pid, timeout=0.2)
    assert psutil.Process(running.pid).num_ctx_switches() == switches
    print(file=running.stdin, flush=True)
    assert running.stdout.readline() == f"{running.pid}\n"
    assert plan_route(Procfs().find(running.pid)).late
    assert pid_inside(running.pid) == running.pid


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ("signal.set_wakeup_fd((pipe := os.pipe2(os.O_NONBLOCK))[1])", "set_wakeup_fd"),
        ("libc = ctypes.CDLL(None); libc.signal(signal.SIGURG, libc.getpid)", "uses SIGURG"),
    ],
)
def test_a_job_that_the_hooks_signal_could_harm_collects_but_gets_no_hook(job, pid_inside, code, reason):
    running = job(f"import ctypes, signal; {code}; work()")
    with pytest.raises(RefusedError, match=reason):
        pid_inside(running.pid)
    assert collect(running.pid).finished
    assert plan(running.pid).targets[0].way != "hook"


def test_asyncio_keeps_its_signals(job, pid_inside):
    code = """
import asyncio
async def main():
    asyncio.get_running_loop().add_signal_handler(15, lambda: os._exit(7))
    print(os.getpid(), flush=True)
    while True: await asyncio.sleep(0.01)
asyncio.run(main())
"""
    running = job(code)
    assert pid_inside(running.pid) == running.pid
    running.terminate()
    assert running.wait(30) == 7


@pytest.mark.parametrize("version", VERSIONS[1:-1])
def test_a_job_that_uses_the_queue_itself_is_refused(job, version):
    code = "from ctypes import *; pythonapi.Py_AddPendingCall(pythonapi.PyErr_CheckSignals, None); work()"
    with pytest.raises(RefusedError, match=r"queue of pending calls itself.*jobtop run"):
        plan(job(code, version).pid)


@pytest.mark.component
@pytest.mark.parametrize(
    ("version", "reason"), [("3.8", "older than Python 3.9"), ("3.13t", "free-threaded")]
)
def test_an_unproven_build_is_refused(job, version, reason):
    with pytest.raises(RefusedError, match=reason):
        plan(job(version=version).pid)


@pytest.mark.component
@pytest.mark.parametrize("field", ["main_interpreter", "runtime", "queues", "breaker"])
def test_a_layout_that_does_not_fit_is_refused(job, monkeypatch, field):
    moved = (
        (cpython.LAYOUTS[11].queues[0] + 8,) if field == "queues" else getattr(cpython.LAYOUTS[11], field) - 4
    )
    monkeypatch.setitem(cpython.LAYOUTS, 11, cpython.LAYOUTS[11]._replace(**{field: moved}))
    with pytest.raises(RefusedError, match="has no hook, and"):
        plan(job(version="3.11").pid)


def test_a_stopped_or_traced_or_exiting_python_is_refused(job):
    stopped = job()
    stopped.send_signal(signal.SIGSTOP)
    wait_until(lambda: psutil.Process(stopped.pid).status() == "stopped")
    with pytest.raises(RefusedError, match="is stopped; continue it first"):
        plan(stopped.pid)
    with pytest.raises(RefusedError, match="traces it"):
        plan(job("import ctypes; ctypes.CDLL(None).ptrace(0, 0, 0, 0); work()").pid)
    code = """
class Last:
    def __del__(self, os=os): os.write(1, b"%d\\n" % os.getpid()); os.read(0, 1)
last = Last()
"""
    if sys.version_info < (3, 14):
        with pytest.raises(RefusedError, match="starting or exiting"):
            plan(job(code).pid)


def test_two_jobtops_do_not_add_a_hook_at_once(job):
    running = job()
    with open(f"/proc/{running.pid}/mem", "rb") as memory:
        fcntl.flock(memory, fcntl.LOCK_EX)
        with pytest.raises(RefusedError, match="another jobtop"):
            collect(running.pid)
    assert collect(running.pid).finished


def test_the_pid_of_a_jobtop_run_leads_to_its_job(spawn):
    run = start(spawn, JOBTOP, "run", "--", sys.executable, "-c", f"{WORK}work()")
    with pytest.raises(RefusedError, match=f"jobtop gc {run.job}"):
        plan(run.pid)


@pytest.mark.component
@pytest.mark.parametrize(("version", "action"), [("3.8", "kill"), ("3.9", "gc")])
def test_a_finding_offers_gc_only_where_it_would_work(job, version, action):
    code = """
print(os.getpid(), flush=True); kept = []
while not select.select([0], [], [], 0.1)[0]: kept.append(b"x" * 2**19)
"""
    scope = Scope(attach=Procfs().find(job(code, version).pid), limit=400 * MIB)
    with contextlib.closing(LiveFeed(Config(interval=0.25), scope)) as feed:
        warned = (snapshot for snapshot in feed.snapshots() if snapshot.findings)
        checked = itertools.islice(warned, 4, 100)  # the check is made off the tick
        assert any(snapshot.findings[0].action == action for snapshot in checked)
    assert not audit.path().exists()


def test_where_yama_forbids_it_the_way_out_is_given(job, monkeypatch):
    def forbidden(*_):
        raise PermissionError

    monkeypatch.setattr(cpython, "Memory", forbidden)
    monkeypatch.setattr(py_spy, "read_file", lambda _: b"3\n")
    with pytest.raises(RefusedError, match=r"Yama forbids.*ptrace_scope is 3.*jobtop run"):
        plan(job().pid)
