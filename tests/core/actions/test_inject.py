import os
import sys

import pytest

from jobtop import hooks
from jobtop.actions.inject.planning import plan_route
from jobtop.actions.inject.session import PendingError, Session
from jobtop.errors import RefusedError
from jobtop.sources.linux.procfs import Procfs
from tests.support.collecting import HOOKED, is_well, start
from tests.support.needs import needs_root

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
