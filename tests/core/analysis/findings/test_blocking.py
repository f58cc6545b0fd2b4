"""Whether a quiet job waits for the outside world, going by what real threads are blocked on."""

import os
import sys

import psutil
import pytest
from msgspec.structs import replace

from jobtop.sample.probes import Traces
from jobtop.sources.linux import syscalls
from jobtop.sources.linux.procfs import Procfs
from jobtop.sources.probes.waits import read_waits
from jobtop.sources.process.launch import read_launch
from jobtop.units import HOUR, MINUTE
from tests.support.needs import needs
from tests.support.processes import wait_until
from tests.support.samples import Machine, findings_of

PRELUDE = """
import os, select, signal, socket, sys, threading, time
def listener(): return socket.create_server(("127.0.0.1", 0))
def beside(work): threading.Thread(target=work).start()
def deadlock(): lock = threading.Lock(); lock.acquire(); lock.acquire()
def fork(work): return os.fork() or work()
def work():
    while time.thread_time() < 0.3: pass
def shared_work(then=int):
    os.sched_setaffinity(os.getpid(), [min(os.sched_getaffinity(0))])
    done = threading.Semaphore(0)
    for _ in range(2): beside(lambda: (work(), done.release(), then()))
    done.acquire(), done.acquire()
def tracker():
    import subprocess
    beside(subprocess.Popen(["sleep", "900"], stdout=subprocess.PIPE).stdout.read)
def ready(): os.write(1, b"ready\\n")
def ranks(first, second):
    servers = listener(), listener()
    def rank(number, work):
        call = socket.create_connection(servers[1 - number].getsockname())
        answer = servers[number].accept()
        beside(servers[number].accept)
        done.send(b"x")
        work()
    started, done = socket.socketpair()
    fork(lambda: rank(0, first)), fork(lambda: rank(1, second))
    started.recv(2, socket.MSG_WAITALL), ready(), time.sleep(900)
"""
HEALTHY = {
    "accept": "ready(); listener().accept()",
    "select": "s = listener(); ready(); select.select([s], [], [])",
    "epoll": "s, e = listener(), select.epoll(); e.register(s); ready(); e.poll()",
    "server on a thread": "beside(listener().accept); ready(); threading.Event().wait()",
    "Unix socket": "s = socket.socket(socket.AF_UNIX); s.bind('s'); s.listen(); ready(); s.accept()",
    "UDP": "s = socket.socket(type=socket.SOCK_DGRAM); s.bind(('127.0.0.1', 0)); ready(); s.recv(1)",
    "standard input": "ready(); input()",
    "terminal": "ready(); os.read(os.openpty()[1], 1)",
    "FIFO": "os.mkfifo('f'); ready(); open('f')",
    "inotify": "import ctypes; ready(); os.read(ctypes.CDLL(None).inotify_init(), 999)",
    "sleep": "ready(); time.sleep(900)",
    "signal": "ready(); signal.pause()",
    "child that sleeps": "fork(lambda: time.sleep(900)); ready(); os.wait()",
    "idle pool": "import multiprocessing as m; p = m.get_context('fork').Pool(3); ready(); time.sleep(900)",
    "server that has served": "beside(lambda: (work(), ready(), listener().accept())); deadlock()",
    "ranks that take calls": "ranks(lambda: listener().accept(), deadlock)",
}
NEEDS_ARGUMENTS = {
    "event with a timeout": "ready(); threading.Event().wait(900)",
    "server's child with a thread for orders": "a, b = socket.socketpair(); "
    "fork(lambda: (a.close(), beside(lambda: b.recv(1)), work(), ready(), deadlock())); listener().accept()",
    "timer thread": "work(); threading.Timer(900, print).start(); ready()",
    "event loop's timer": "ready(); select.epoll().poll(900)",
}
STUCK = {
    "lock": "ready(); deadlock()",
    "port that nothing serves": "s = listener(); ready(); deadlock()",
    "heartbeat": "beside(lambda: time.sleep(900)); work(); ready(); deadlock()",
    "child in a deadlock": "fork(deadlock); ready(); os.wait()",
    "full pipe": "r, w = os.pipe(); fork(lambda: os.write(w, bytes(1 << 22))); ready(); os.wait()",
    "ranks": "ranks(deadlock, deadlock)",
}
STUCK_BY_ARGUMENTS = {
    "its own socket": "a, b = socket.socketpair(); ready(); a.recv(1)",
    "its own pipe": "r, w = os.pipe(); ready(); os.read(r, 1)",
    "event loop with nothing to wait for": "ready(); select.epoll().poll()",
    "multiprocessing's own listener": "from multiprocessing.connection import Listener; "
    "beside(Listener().accept); ready(); deadlock()",
}


@pytest.fixture
def stalls(spawn, tmp_path):
    """Starts a program, and gives the findings that it would have after an hour of work and one of rest."""
    procfs = Procfs()

    def findings(code, cpu_seconds=HOUR):
        (script := tmp_path / "job.py").write_text(PRELUDE + code)
        child = spawn.command(sys.executable, "-S", str(script), cwd=tmp_path)
        assert child.stdout.readline() == "ready\n"
        pids = [child.pid, *(p.pid for p in psutil.Process(child.pid).children(recursive=True))]
        readings = [None]

        def has_settled():
            family = list(map(procfs.stat, pids))
            readings.append(read_waits(procfs, family, family))
            return readings[-1] == readings[-2] and all(process.state == "sleeping" for process in family)

        wait_until(has_settled)
        machine, waits = Machine(), readings[-1]
        machine.clock = procfs.clock()
        job = [
            replace(process, cpu_seconds=cpu_seconds, read_bytes=0, launch=read_launch(procfs, process))
            for process in map(procfs.stat, pids)
        ]
        machine.tick(*job, traces=Traces(waits=waits))
        return findings_of(machine.tick(*job, traces=Traces(waits=waits), seconds=HOUR), "stuck")

    return findings


@pytest.fixture
def may_trace():
    needs(syscalls._CALLS and os.path.exists("/proc/self/syscall"), "/proc/PID/syscall on x86-64 or ARM64")


@pytest.mark.usefixtures("may_trace")
@pytest.mark.parametrize("name", HEALTHY | NEEDS_ARGUMENTS)
def test_a_job_that_waits_for_the_outside_world_is_not_stuck(stalls, name):
    assert not stalls((HEALTHY | NEEDS_ARGUMENTS)[name])


@pytest.mark.usefixtures("may_trace")
@pytest.mark.parametrize("name", STUCK | STUCK_BY_ARGUMENTS)
def test_a_job_that_waits_only_for_itself_is_stuck(stalls, name):
    (finding,) = stalls((STUCK | STUCK_BY_ARGUMENTS)[name])
    assert (finding.action, finding.suspected) == ("kill", False)


@pytest.mark.component
@pytest.mark.parametrize("name", HEALTHY | STUCK)
def test_the_kernel_function_tells_most_of_them_apart_without_the_right_to_trace(stalls, monkeypatch, name):
    monkeypatch.setattr(syscalls, "_CALLS", {})
    assert bool(stalls((HEALTHY | STUCK)[name])) == (name in STUCK)


@pytest.mark.usefixtures("may_trace")
@pytest.mark.parametrize(
    "code",
    [
        "ranks(lambda: time.sleep(900), deadlock)",
        "beside(listener().accept); work(); ready(); deadlock()",
        "fork(deadlock); ready(); threading.Event().wait(900)",
        "work(); beside(deadlock); beside(deadlock); ready(); threading.Event().wait(900)",
        "beside(listener().accept); shared_work(deadlock); ready(); deadlock()",
        "beside(listener().accept); shared_work(); ready(); deadlock()",
        "tracker(); shared_work(deadlock); ready(); deadlock()",
        "beside(listener().accept); fork(deadlock); ready(); os.wait()",
        "fork(deadlock); ready(); listener().accept()",
    ],
    ids=[
        "one rank sleeps",
        "metrics port",
        "timeout on a child",
        "timeout on two threads",
        "metrics port and a team of threads",
        "metrics port and threads that have ended",
        "tracker",
        "child of a parent with a metrics port",
        "child of a server",
    ],
)
def test_a_stall_that_could_yet_end_is_suspected_without_advice_to_kill(stalls, code):
    (finding,) = stalls(code)
    assert (finding.action, finding.suspected) == (None, True)
    assert finding.summary.endswith("(suspected)")
    assert "kill" not in finding.remedy


@pytest.mark.usefixtures("may_trace")
@pytest.mark.parametrize("wait", ["server.join()", "threading.Event().wait()", "queue.Queue().get()"])
def test_a_server_may_listen_first_and_then_load_its_model(stalls, wait):
    code = "import queue; (server := threading.Thread(target=listener().accept)).start(); work(); ready(); "
    assert not stalls(code + wait, cpu_seconds=10 * MINUTE)


@pytest.mark.usefixtures("may_trace")
def test_a_server_may_have_worked_in_a_thread_for_each_request(stalls):
    needs(os.path.exists("/proc/self/sched"), "a kernel with /proc/PID/sched")
    assert not stalls("beside(lambda: (shared_work(), ready(), listener().accept())); deadlock()")
