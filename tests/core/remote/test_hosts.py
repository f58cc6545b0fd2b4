import contextlib
import itertools
import json
import os
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from jobtop import config
from jobtop.actions import audit
from jobtop.actions.kill import KillRequest, ZombieError
from jobtop.errors import BadInputError, RefusedError
from jobtop.remote import connection, protocol, transports
from jobtop.remote import host as host_module
from jobtop.remote.feed import RemoteFeed, receiver, with_host_name
from jobtop.remote.gate import UnknownOutcomeError
from jobtop.remote.host import Host, UnreachableError
from jobtop.sample.process import ProcessId
from jobtop.snapshot import Finding
from jobtop.sources.linux.procfs import Procfs
from tests.support.hosts import FakeTransport
from tests.support.metadata import DAY, NO_PID, write
from tests.support.processes import JOBTOP, is_alive, wait_until
from tests.support.scripted import snapshot

ZOMBIE = "import os; os.fork() or os._exit(0); print(os.waitid(0, 0, os.WEXITED | os.WNOWAIT)[0]); input()"
STUBBORN = "import signal, time; signal.signal(15, lambda *_: print('asked')); print(); time.sleep(120)"
IMPATIENT = """
from jobtop import config, live
from jobtop.remote.server import serve
serve(lambda start: live.LiveFeed(config.load()), silence=0.5)
"""


@pytest.fixture
def transport(tmp_path):
    return FakeTransport(tmp_path)


@pytest.fixture
def soon_back(monkeypatch):
    monkeypatch.setattr(host_module, "FIRST_WAIT", 0.05)


def feed_of(host, **settings):
    return contextlib.closing(RemoteFeed(config.load(**settings), host))


def test_each_kind_of_trouble_has_its_own_state_and_holds_up_no_other_host(transport):
    states = {
        "down": "down",
        "password": "needs a password or key",
        "missing": "no jobtop",
        "older": "another version",
        "newer": "another version",
        "garbled": "not jobtop",
        "endless": "not jobtop",
        "chatty": "not jobtop",
        "deaf": "failed",
    }
    with transport.cluster("hung", *states, "banner", reconnect=False) as cluster:
        hung, *troubled, banner = cluster.hosts
        banner.want("summaries")
        wait_until(lambda: banner.summary and all(host.fault for host in troubled))
        assert {host.name: host.fault.state for host in troubled} == states
        assert banner.banner.startswith("Welcome ?]0;owned?")
        assert not hung.connected
    assert (transport.folder / "typed").read_text() == ""
    assert not any(is_alive(pid) for host in cluster.hosts for pid in transport.pids(host.name))


def test_a_host_that_never_answers_is_given_up_and_ended_even_if_it_ignores_sigterm(transport, monkeypatch):
    monkeypatch.setattr(connection, "EXIT_SECONDS", 0.1)
    host = Host("stubborn", transports.via(transport.template, "jobtop"), protocol.Start(), timeout=0.2)
    host.run(0, reconnect=False)
    assert host.fault.state == "slow"
    wait_until(lambda: not any(map(is_alive, transport.pids("stubborn"))))


def test_retries_back_off_to_a_minute_and_far_longer_after_a_failed_login(transport, monkeypatch):
    def pauses(name, count):
        host, waited = Host(name, transports.via(transport.template, "jobtop"), protocol.Start()), []

        class Impatient(threading.Event):
            def wait(self, seconds):
                waited.append(seconds)
                if len(waited) > count:
                    host.close()

        host._woken = Impatient()
        host.run(0, reconnect=True)
        return waited[1:]

    monkeypatch.setattr(host_module.random, "uniform", lambda *_: 1)
    assert pauses("down", 8) == [1, 2, 4, 8, 16, 32, 60, 60]
    assert pauses("password", 1) == [600]


def test_old_data_has_an_age_until_the_host_is_back(transport, soon_back, monkeypatch):
    monkeypatch.setattr(host_module, "SLACK_SECONDS", 0)
    with transport.connected() as host:
        host.want("summaries")
        wait_until(lambda: host.summary)
        os.kill(transport.pids("node")[-1], signal.SIGSTOP)
        wait_until(host.age)
        assert not host.fault
        os.kill(transport.pids("node")[-1], signal.SIGKILL)
        wait_until(lambda: len(transport.pids("node")) > 1 and host.age() is None)


def test_an_observer_gets_snapshots_before_a_host_is_opened_meanwhile_and_after(transport, spawn):
    pid, counts = spawn.command("sleep", "60").pid, []
    with transport.connected(attach=(pid, None)) as host:
        host.observe(receiver(host, lambda snapshot, _: counts.append(len(snapshot.processes))))
        wait_until(lambda: counts and host.summary)
        with feed_of(host) as feed:
            assert len(next(feed.snapshots()).processes) == 1
        wait_until(lambda: [count for count, _ in itertools.groupby(counts)] == [0, 1, 0])


def test_an_opened_host_brings_its_history_and_its_details(transport, spawn):
    pid = spawn.command("sleep", "60").pid
    with transport.connected(attach=(pid, None)) as host:
        host.want("summaries")
        first = wait_until(lambda: host.last_tick)
        wait_until(lambda: host.last_tick > first + 0.3)
        with feed_of(host) as feed:
            opened = next(feed.snapshots())
            [process] = opened.processes
            assert (opened.host, process.pid) == ("node", pid)
            assert feed.histories.memory(process.id).start == feed.histories.start < opened.clock
            assert feed.details(process.id).threads == 1
            with pytest.raises(BadInputError, match="node: "):
                feed.watch_metadata(str(transport.folder / "absent"))
        assert (
            host.start.attach == process.id
        )  # so that a later connection cannot take another process for it


def test_only_an_open_host_sends_snapshots_even_if_it_is_reopened_before_it_was_closed(
    transport, monkeypatch
):
    ticks, decode = [], protocol.decode

    def overhear(line):
        if isinstance(message := decode(line), protocol.Tick):
            ticks.append(message)
        return message

    monkeypatch.setattr(protocol, "decode", overhear)
    with transport.connected() as host:
        earlier = RemoteFeed(config.load(), host)
        with feed_of(host) as feed:
            earlier.close()
            assert len(list(itertools.islice(feed.snapshots(), 3))) == 3
        wait_until(lambda: ticks[-1].summary and not ticks[-1].delta)


def test_a_folder_that_was_added_is_watched_again_on_the_next_connection(transport, soon_back, tmp_path):
    file = write(tmp_path / "runs/train.pid", f"{NO_PID}\n", age=DAY)
    with transport.connected(attach=(os.getpid(), None)) as host, feed_of(host) as feed:
        feed.watch_metadata(str(file.parent))
        next(feed.snapshots())
        histories = feed.histories  # each connection brings its own
        os.kill(transport.pids("node")[-1], signal.SIGKILL)
        later = next(s for s in feed.snapshots() if s.metadata and feed.histories is not histories)
        assert [found.path for found in later.metadata] == [str(file)]


def test_a_kill_checks_the_start_time_on_the_host(transport, spawn):
    target = Procfs().find(spawn.command("sleep", "60").pid)
    with transport.connected() as host, feed_of(host) as feed:
        with pytest.raises(BadInputError):
            feed.plan(KillRequest((ProcessId(target.pid, target.start_time - 1),)))
        assert feed.apply(feed.plan(KillRequest((target,)))).ended == (target,)
    assert not is_alive(target.pid)


def test_a_zombies_parent_crosses_with_the_refusal(transport, spawn):
    parent = spawn.command(sys.executable, "-uc", ZOMBIE)
    zombie = Procfs().find(int(parent.stdout.readline()))
    with transport.connected() as host, feed_of(host) as feed, pytest.raises(ZombieError) as refusal:
        feed.plan(KillRequest((zombie,)))
    assert refusal.value.parent == Procfs().find(parent.pid)


@pytest.mark.parametrize(
    ("there", "here"),
    [
        (
            "Kill them: `jobtop kill --orphans`.",
            "Kill them: `jobtop --host a --via 'x {host}' kill --orphans`.",
        ),
        ("jobtop reset /runs/a.pid", "jobtop --host a --via 'x {host}' reset /runs/a.pid"),
        ("try `jobtop gc 10`", "try `jobtop --host a --via 'x {host}' gc 10`"),
        ("Restart it under `jobtop run`", "Restart it under `jobtop run`"),
    ],
)
def test_a_suggested_action_says_on_which_host(there, here):
    host = Host("a", transports.Transport(list, options=("--via", "x {host}")), protocol.Start())
    sent = snapshot(findings=(Finding("orphans", (), "", "id", remedy=there),))
    assert with_host_name(sent, host).findings[0].remedy == here


def test_a_suggested_action_holds_no_secret_of_the_transport():
    transport = transports.Transport(list, options=("--via", "kubectl --token=hunter2 exec -i {host} --"))
    assert "hunter2" not in Host("a", transport, protocol.Start()).with_host_option("jobtop kill 5")
    assert "`jobtop --host a " in Host("a", transport, protocol.Start()).with_host_option(
        "End it: `jobtop kill 5`"
    )


@pytest.mark.parametrize(
    ("name", "told", "here"), [("guarded", False, False), ("node", True, False), ("node", False, True)]
)
def test_read_only_on_either_side_wins(transport, spawn, name, told, here):
    request = KillRequest((Procfs().find(spawn.command("sleep", "60").pid),))
    plan = request.plan(config.load())
    with transport.connected(name, read_only=told) as host, feed_of(host, read_only=here) as feed:
        for step in (lambda: feed.plan(request), lambda: feed.apply(plan)):
            with pytest.raises(RefusedError, match="read-only"):
                step()
    assert is_alive(request.processes[0].pid)


def test_a_lost_outcome_is_unknown_and_the_action_is_never_sent_again(transport, soon_back, spawn):
    stubborn = spawn.command(sys.executable, "-uc", STUBBORN)
    stubborn.stdout.readline()
    with transport.connected() as host, feed_of(host) as feed, ThreadPoolExecutor() as pool:
        plan = feed.plan(KillRequest((Procfs().find(stubborn.pid),), grace=100))
        outcome = pool.submit(feed.apply, plan)
        assert stubborn.stdout.readline() == "asked\n"
        transport.set_down("node", True)
        os.kill(transport.pids("node")[-1], signal.SIGKILL)
        with pytest.raises(UnknownOutcomeError, match="unknown"):
            outcome.result()
        with pytest.raises(UnreachableError):
            feed.apply(plan)
        transport.set_down("node", False)
        wait_until(lambda: host.connected and not host.fault)
    assert is_alive(stubborn.pid)
    assert [json.loads(line)["event"] for line in audit.path().read_text().splitlines()] == [
        "started",
        "unknown",
    ]


def test_a_remote_jobtop_ends_when_its_client_goes_silent(spawn):
    far = spawn.command(sys.executable, "-c", IMPATIENT)
    far.stdin.write(
        (protocol.encode(protocol.Start()) + protocol.encode(protocol.Want("snapshots"))).decode()
    )
    far.stdin.flush()
    assert far.wait(60) == 0


def test_a_remote_jobtops_own_options_come_before_the_clients(transport, spawn):
    allowed, other = (spawn.command("sleep", "60").pid for _ in range(2))
    host = Host(
        "node",
        transports.via(transport.template, f"{JOBTOP} -p {allowed}"),
        protocol.Start(attach=(other, None)),
    )
    thread = threading.Thread(target=host.run, args=(0,), kwargs={"reconnect": False})
    thread.start()
    host.tried.wait()
    host.close()
    thread.join()
    assert host.start.attach.pid == allowed


def test_a_long_error_from_the_transport_is_cut_to_fit_a_line():
    transport = transports.Transport(lambda host: ["sh", "-c", f"echo {'no route ' * 500} >&2"])
    host = Host("node", transport, protocol.Start())
    host.run(0, reconnect=False)
    assert str(host.fault).startswith("down: no route")
    assert len(str(host.fault)) < 400
