import os
import sys

import psutil
import pytest

from jobtop import hooks
from jobtop.actions.inject.planning import plan_route
from jobtop.actions.inject.session import PendingError, Session
from jobtop.errors import RefusedError
from jobtop.sources.linux.procfs import Procfs
from jobtop.sources.process import main_thread
from tests.support.collecting import HOOKED, is_well, needs_late_hooks, start
from tests.support.needs import needs_root
from tests.support.processes import wait_until

ECHO = "import os\nprint(os.getpid(), flush=True)\nwhile True: print(input(), flush=True)"
MODULE = """
import os, signal, threading
calls = []
def note(value):
    calls.append(value)
    return calls
def where(): return [os.getpid(), threading.current_thread().name]
def fail(): return 1 / 0
def alarm(): signal.raise_signal(signal.SIGALRM)
"""


@pytest.fixture
def session(tmp_path):
    (module := tmp_path / "module.py").write_text(MODULE)
    return lambda job: Session(plan_route(Procfs().find(job.job)), module)


def test_a_module_runs_on_the_main_thread_and_keeps_its_globals_until_the_last_call(spawn, session):
    job = start(spawn, sys.executable, "-c", ECHO, env=HOOKED)
    odd = {'"\\\0é': [None, True, 1.5]}
    with session(job) as calls:
        assert calls.call("where", answer=tuple[int, str], timeout=30) == (job.pid, "MainThread")
        assert calls.call("note", odd, answer=list, timeout=30) == [odd]
        assert calls.call("note", 2, answer=list, timeout=30, last=True) == [odd, 2]
        assert calls.call("note", 3, answer=list, timeout=30) == [3]
    assert is_well(job)


def test_an_error_in_the_module_does_not_reach_the_job(spawn, session):
    job = start(spawn, sys.executable, "-c", ECHO, env=HOOKED)
    with session(job) as calls, pytest.raises(RefusedError, match="ZeroDivisionError"):
        calls.call("fail", answer=int, timeout=30)
    assert is_well(job)


def test_an_error_from_the_jobs_own_signal_handler_reaches_the_job(spawn, session):
    code = """
import os, signal, time
def late(number, frame):
    del number, frame
    raise TimeoutError
signal.signal(signal.SIGALRM, late)
try: print(os.getpid(), flush=True); time.sleep(600)
except TimeoutError: os._exit(7)
"""
    job = start(spawn, sys.executable, "-c", code, env=HOOKED)
    with session(job) as calls, pytest.raises((ProcessLookupError, RefusedError)):
        calls.call("alarm", answer=int, timeout=30)
    assert job.wait(30) == 7


def test_a_main_thread_in_a_native_wait_is_pending(spawn, session):
    code = "import ctypes, os; libc = ctypes.CDLL(None); print(os.getpid(), flush=True); libc.sleep(600)"
    job = start(spawn, sys.executable, "-c", code, env=HOOKED)
    with session(job) as calls, pytest.raises(PendingError, match="safe point"):
        calls.call("where", answer=list, timeout=0.2)


def test_a_request_that_came_just_before_a_long_wait_is_sent_again(spawn, session, monkeypatch):
    job = start(spawn, sys.executable, "-c", ECHO, env=HOOKED)
    wait_until(lambda: psutil.Process(job.pid).status() == "sleeping")
    moments = iter(["running"])
    monkeypatch.setattr(main_thread.MainThread, "moment_for", lambda *_: next(moments, "waiting"))
    with session(job) as calls:
        assert calls.call("note", 1, answer=list, timeout=30) == [1]


def test_a_stale_word_on_the_stack_that_points_into_a_library_is_no_caller(spawn, session, monkeypatch):
    needs_late_hooks()
    code = """
import ctypes, mmap, os
page = mmap.mmap(-1, 4096, prot=7)
print(os.getpid(), ctypes.addressof(ctypes.c_char.from_buffer(page)) + 64, flush=True)
input()
"""
    job = start(spawn, sys.executable, "-c", code, env=HOOKED)
    read, stale = main_thread.read_memory, int(job.ready[1]).to_bytes(8, sys.byteorder)

    def with_stale_word(procfs, pid, address, size):
        data = read(procfs, pid, address, size)
        return data[:-8] + stale if size == 8 * main_thread.STACK_WORDS else data

    monkeypatch.setattr(main_thread, "read_memory", with_stale_word)
    with session(job) as calls:
        assert calls.call("note", 1, answer=list, timeout=30) == [1]


def test_half_of_an_answer_is_not_taken_for_the_whole(spawn, tmp_path):
    (module := tmp_path / "module.py").write_text("""
import os, time
def halves():
    def write(file, data, at, pwrite=os.pwrite):
        os.pwrite = pwrite
        pwrite(file, data[:30], at)
        time.sleep(0.1)
        return pwrite(file, data, at)
    os.pwrite = write
    return "x" * 100
""")
    job = start(spawn, sys.executable, "-c", ECHO, env=HOOKED)
    with Session(plan_route(Procfs().find(job.job)), module) as calls:
        assert calls.call("halves", answer=str, timeout=30) == "x" * 100


def test_a_second_jobtop_cannot_come_between_two_calls(spawn, session):
    job = start(spawn, sys.executable, "-c", ECHO, env=HOOKED)
    with session(job) as first, session(job) as second:
        first.call("note", 1, answer=list, timeout=30)
        with pytest.raises(RefusedError, match="another jobtop"):
            second.call("note", 2, answer=list, timeout=0.05)
        assert first.call("note", 3, answer=list, timeout=30) == [1, 3]


def test_an_older_hook_is_refused_with_the_way_out(spawn, tmp_path):
    (tmp_path / "jobtop_gc.py").write_text(hooks.FILES["python"].read_text().replace('"mailbox"', '"other"'))
    job = start(spawn, sys.executable, "-c", f"import jobtop_gc\n{ECHO}", cwd=tmp_path)
    with pytest.raises(RefusedError, match=r"older jobtop.*--hook python"):
        plan_route(Procfs().find(job.pid))


def test_a_fork_that_becomes_another_user_cannot_use_the_mailbox_that_it_inherits(spawn):
    needs_root()
    code = """
import ctypes, os
[mailbox] = [n for n in range(100, 110) if "mailbox" in os.path.realpath(f"/proc/self/fd/{n}")]
print(os.getpid(), flush=True)
if ctypes.PyDLL(None).fork() == 0:  # which Python's fork handlers do not see
    os.setuid(65534)
    for attempt in (lambda: os.write(mailbox, b"1"), lambda: os.open(f"/proc/self/fd/{mailbox}", os.O_RDWR)):
        try: attempt()
        except OSError as error: print(error.errno, flush=True)
    os._exit(0)
os.wait()
"""
    job = start(spawn, sys.executable, "-c", code, env=HOOKED)
    assert [os.strerror(int(line)) for line in job.stdout] == ["Bad file descriptor", "Permission denied"]


def test_a_process_that_is_no_python_has_no_route(spawn):
    assert plan_route(Procfs().find(spawn.command("cat").pid)) is None
