"""On a busy node small processes take turns, and none that matters ever waits."""

import signal

import psutil
import pytest
from msgspec.structs import replace

from jobtop.analysis.focus import in_focus
from jobtop.config import Config
from jobtop.live import LiveFeed
from jobtop.sample.process import ProcessSample
from jobtop.snapshot import Finding, Forecast, Job, Limit, Node, Process, Snapshot
from jobtop.sources.linux.procfs import Procfs
from jobtop.sources.process import turns as turns_module
from jobtop.sources.process.table import ProcessTable
from jobtop.sources.process.turns import LARGE, MAX_CPU_NS, TURN_SECONDS, Turns
from jobtop.units import MIB
from tests.support.processes import wait_until

CROWD = range(1, 301)
START = 1000
WAKE_NS = 50_000


def reads_of(pid, *, focus=(), crowd=CROWD, cpu_ns=WAKE_NS, at=lambda tick: {}, ticks=31):
    """The ticks at which one of a crowd is read. `at` gives its fields at a tick, or None while it rests."""
    turns, reads = Turns(), []
    turns.focus = focus
    for tick in range(ticks):
        moved = dict.fromkeys(crowd, tick * WAKE_NS) | {pid: tick * cpu_ns}
        if at(tick) is None:
            del moved[pid]
        for due in turns.due(moved, START + tick):
            process = ProcessSample(due, 0.0, 0, "worker", "sleeping", rss=MIB)
            fields = (at(tick) or {}) if due == pid else {}
            turns.note(replace(process, **fields), moved.get(due, 0), START + tick)
            reads += [tick] * (due == pid)
    return reads


def test_a_small_process_that_only_wakes_is_read_once_in_each_turn():
    assert reads_of(10) == list(range(0, 31, TURN_SECONDS))
    assert reads_of(13) == [0, *range(7, 31, TURN_SECONDS)]


@pytest.mark.parametrize(
    "case",
    [
        {"focus": None},
        {"focus": {10}},
        {"crowd": range(1, 50)},
        {"cpu_ns": MAX_CPU_NS},
        {"cpu_ns": -1},
        {"at": lambda tick: {"rss": LARGE}},
        {"at": lambda tick: {"state": "disk-wait"}},
        {"at": lambda tick: {"start_time": START + tick - 1}},
    ],
    ids=["no screen", "in focus", "quiet node", "working", "no clock", "large", "in D", "new"],
)
def test_a_process_that_matters_is_read_at_every_tick(case):
    assert reads_of(10, **case) == list(range(31))


def test_a_process_that_is_seen_to_rise_is_read_at_every_tick_from_then_on():
    assert reads_of(10, at=lambda tick: {"rss": MIB + tick}) == [0, *range(TURN_SECONDS, 31)]


def test_a_waiting_process_is_read_as_soon_as_it_no_longer_runs():
    assert reads_of(10, at=lambda tick: {} if tick < 4 else None) == [0, 4]


@pytest.fixture
def always_crowded(monkeypatch):
    for name, value in {"CROWD": 0, "YOUNG_SECONDS": -1, "TURN_SECONDS": 1e15, "MAX_CPU_NS": 1e15}.items():
        monkeypatch.setattr(turns_module, name, value)


def wake(shell):
    print(file=shell.stdin, flush=True)
    answer = shell.stdout.readline()
    wait_until(lambda: psutil.Process(shell.pid).status() == "sleeping")
    return answer


def waiting_table(shell):
    table, procfs = ProcessTable(Procfs()), Procfs()
    table.turns.focus = ()

    def refresh():
        table.refresh(procfs.clock())
        return table.processes

    wait_until(lambda: wake(shell) and refresh() and table.turns.is_waiting(shell.pid))
    return refresh


@pytest.mark.usefixtures("always_crowded")
def test_a_waiting_process_is_seen_to_stop_by_the_second_refresh(spawn):
    shell = spawn.command("sh", "-c", "while read _; do echo; done")
    refresh = waiting_table(shell)
    shell.send_signal(signal.SIGSTOP)
    wait_until(lambda: psutil.Process(shell.pid).status() == "stopped")
    refresh()
    assert refresh()[shell.pid].state == "stopped"


@pytest.mark.usefixtures("always_crowded")
def test_a_waiting_process_that_ends_is_gone_at_once_and_its_child_has_a_new_parent(spawn):
    shell = spawn.command("sh", "-c", "sleep 60 & while read _; do echo $!; done")
    child, refresh = int(wake(shell)), waiting_table(shell)
    shell.kill()
    shell.wait()
    processes = refresh()
    assert shell.pid not in processes
    assert processes[child].ppid == psutil.Process(child).ppid()


@pytest.mark.usefixtures("always_crowded")
def test_a_feed_that_has_no_screen_reads_every_process_that_ran(spawn):
    shell = spawn.command("sh", "-c", "while read _; do echo; done")
    with LiveFeed(Config()) as feed:
        for _ in range(3):
            wake(shell)
            feed.tick()
        shell.send_signal(signal.SIGSTOP)
        wait_until(lambda: psutil.Process(shell.pid).status() == "stopped")
        assert [p.state for p in feed.tick().processes if p.pid == shell.pid] == ["stopped"]


def focus_with(limit=None, findings=()):
    processes = tuple(
        Process(pid, 0.0, 0, "", (), "", "sleeping", 0.0, MIB, None, None, job="", growth=growth)
        for pid, growth in {1: None, 2: None, 3: None, 4: 1.0}.items()
    )
    jobs = (Job("a", "a", "tree", "", 0.0, (2, 3), MIB, "rss"),)
    limits = (limit,) if limit else ()
    snapshot = Snapshot(time=0, clock=0, host="", node=Node(cpus=1), processes=processes, jobs=jobs)
    return in_focus(replace(snapshot, limits=limits, findings=findings), [1])


def test_the_focus_takes_in_what_grows_and_the_jobs_that_have_a_finding_or_a_near_limit():
    assert focus_with(Limit("cgroup", "/a", 50, 100, job="a")) == {1, 4}
    assert focus_with(Limit("cgroup", "/a", 85, 100, job="a")) == {1, 2, 3, 4}
    assert focus_with(Limit("cgroup", "/a", 5, 100, Forecast(9, 9, 9), job="a")) == {1, 2, 3, 4}
    assert focus_with(findings=(Finding("stuck", (), "", id="stuck", job="a"),)) == {1, 2, 3, 4}


def test_every_process_is_in_focus_near_a_limit_that_jobs_share():
    assert focus_with(Limit("host", "RAM", 85, 100)) is None
    assert focus_with(Limit("gpu", "GPU 0", 99, 100)) == {1, 4}
