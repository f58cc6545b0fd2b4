"""The commands and the screen on other hosts."""

import json
import os
import re
import signal
import subprocess
import sys

import psutil
import pytest

from jobtop.sources.linux.procfs import Procfs
from tests.support.collecting import HOOKED, gc, start_garbage
from tests.support.hosts import FakeTransport
from tests.support.metadata import DAY, NO_PID, write
from tests.support.namespaces import unshare_command
from tests.support.needs import needs, needs_root
from tests.support.processes import JOBTOP, is_alive, run_jobtop, wait_until
from tests.support.terminal import END, ENTER, ESCAPE, Terminal

STUBBORN = "import signal, time; signal.signal(15, lambda *_: print('asked')); print(); time.sleep(120)"
ZOMBIE = "import os; os.fork() or os._exit(0); print(flush=True); input()"
AT_ONCE = "--seconds", 0


@pytest.fixture
def transport(tmp_path):
    return FakeTransport(tmp_path)


@pytest.fixture
def sleeper(spawn):
    return spawn.command("sleep", "120").pid


def hosts_in(output):
    return [json.loads(line)["host"] for line in output.splitlines()]


def test_snapshot_gives_a_line_for_each_host_and_fails_if_one_is_down(transport, sleeper):
    result = run_jobtop(
        "snapshot", "--json", *AT_ONCE, "-p", sleeper, *transport.options("n[1-2],down,banner")
    )
    assert sorted(hosts_in(result.stdout)) == ["banner", "n1", "n2"]
    assert {json.loads(line)["processes"][0]["pid"] for line in result.stdout.splitlines()} == {sleeper}
    assert re.fullmatch(r"jobtop: down: down: ssh: .*Connection refused\n", result.stderr)
    assert result.returncode == 1


def test_without_a_terminal_each_host_is_printed_as_text(transport, sleeper):
    result = run_jobtop(*transport.options("a,b"), "-p", sleeper, "--read-only")
    assert sorted(re.findall(r"^(\w)  RAM.*READ-ONLY$", result.stdout, re.MULTILINE)) == ["a", "b"]
    assert result.returncode == 0


def test_a_slow_host_does_not_hold_up_the_others_and_is_ended_with_jobtop(transport, spawn, sleeper):
    client = spawn.command(
        JOBTOP, "snapshot", "--json", *AT_ONCE, "-p", sleeper, *transport.options("hung,a")
    )
    assert hosts_in(client.stdout.readline()) == ["a"]
    client.terminate()
    assert client.wait() == 128 + signal.SIGTERM
    assert not is_alive(*transport.pids("hung"))


def test_watch_counts_each_hosts_snapshots(transport, sleeper):
    options = "watch", "--json", "--count", 3, "--interval", 0.1, "-p", sleeper
    result = run_jobtop(*options, *transport.options("a,b,down"))
    assert (sorted(hosts_in(result.stdout)), result.returncode) == (list("aaabbb"), 1)


def test_remote_jobtops_end_even_if_the_client_is_killed(transport, spawn, sleeper):
    client = spawn.command(
        JOBTOP, "watch", "--json", "--interval", 0.1, "-p", sleeper, *transport.options("a")
    )
    client.stdout.readline()
    client.kill()
    wait_until(lambda: not is_alive(*transport.pids("a")))


def test_watch_and_check_name_the_host_of_a_finding(transport, spawn):
    parent = spawn.command(sys.executable, "-c", ZOMBIE)
    parent.stdout.readline()
    options = "--interval", 0.2, "-p", parent.pid, *transport.options("a,b")
    watch = spawn.command(JOBTOP, "watch", *options)
    result = run_jobtop("check", *options)
    assert sorted(re.findall(r"^(\w): zombies: ", result.stdout, re.MULTILINE)) == ["a", "b"]
    assert result.returncode == 1
    lines = [watch.stdout.readline() for _ in "ab"]
    assert sorted(line.split()[2:4] for line in lines) == [["a", "zombies:"], ["b", "zombies:"]]


def test_a_parent_that_reaps_after_a_moment_passes_on_another_host_too(transport, spawn):
    poller = spawn("scenes", "reaps", 1.5)

    assert (
        run_jobtop("check", "--attach", poller.pid, "--kind", "zombies", *transport.options("a")).returncode
        == 0
    )


def test_check_passes_only_if_every_host_answers(transport, sleeper):
    def status(hosts, *options):
        return run_jobtop(
            "check", *AT_ONCE, "--kind", "zombies", "-p", sleeper, *options, *transport.options(hosts)
        ).returncode

    assert (status("a"), status("a,down"), status("a", "--job", "slurm:0")) == (0, 1, 2)


def test_kill_takes_one_host_and_obeys_its_policy(transport, sleeper):
    def status(hosts, target=sleeper, *options):
        return run_jobtop("kill", target, *options, *transport.options(hosts)).returncode

    assert status("a,b", sleeper, "--yes") == 2
    assert status("down", sleeper, "--yes") == 2
    assert status("guarded", sleeper, "--yes") == 3
    assert status("a", sleeper, "--yes", "--read-only") == 3
    assert status("a", f"{sleeper}@1.00", "--yes") == 2
    assert status("a") == 3
    assert is_alive(sleeper)
    assert status("a", "{}@{}".format(*Procfs().find(sleeper)), "--yes") == 0
    assert not is_alive(sleeper)


def test_the_kill_that_is_suggested_for_a_zombies_parent_goes_to_its_host(transport, spawn):
    parent = spawn.command(sys.executable, "-c", ZOMBIE)
    parent.stdout.readline()
    (zombie,) = psutil.Process(parent.pid).children()
    wait_until(lambda: not is_alive(zombie.pid))
    result = run_jobtop("kill", zombie.pid, "--yes", *transport.options("a"))
    assert re.search(f": jobtop --host a .*kill {parent.pid}$", result.stderr)


def test_a_pid_means_the_remote_jobtops_process_and_never_this_machines(transport, sleeper):
    needs_root()
    needs(unshare_command(), "a PID namespace")
    result = run_jobtop("kill", sleeper, "--yes", *transport.options("apart"))
    assert f"apart: no process with pid {sleeper}" in result.stderr
    assert is_alive(sleeper)


def test_a_lost_outcome_exits_1_since_something_may_have_changed(transport, spawn):
    stubborn = spawn.command(sys.executable, "-uc", STUBBORN)
    stubborn.stdout.readline()
    options = "--yes", "--grace", 100, *transport.options("a")
    client = spawn.command(JOBTOP, "kill", stubborn.pid, *options, stderr=subprocess.PIPE)
    stubborn.stdout.readline()
    os.kill(*transport.pids("a"), signal.SIGKILL)
    assert client.wait() == 1
    assert "the outcome of the kill is unknown" in client.stderr.read()


def test_an_interrupted_kill_waits_for_its_outcome(transport, spawn):
    stubborn = spawn.command(sys.executable, "-uc", STUBBORN)
    stubborn.stdout.readline()
    options = "--yes", "--grace", 1, *transport.options("a")
    client = spawn.command(JOBTOP, "kill", stubborn.pid, *options, stderr=subprocess.PIPE)
    stubborn.stdout.readline()
    client.terminate()
    assert "1 process ended (1 needed SIGKILL)" in client.stdout.read()
    assert client.wait() == 143


def test_gc_works_on_another_host(transport, spawn):
    outcome = gc(start_garbage(spawn, env=HOOKED).job, *transport.options("a"))
    assert (outcome["outcome"], outcome["status"]) == ("freed", 0)


def test_reset_works_on_another_host_and_its_undo_goes_there_too(transport, tmp_path):
    file = write(tmp_path / "train.pid", f"{NO_PID}\n", age=DAY)
    result = run_jobtop("reset", file, "--yes", "--force", *transport.options("a"))
    assert not file.exists()
    undo = re.search(r"to undo: jobtop( --host a .*)", result.stdout)[1]
    subprocess.run(f"{JOBTOP} {undo} --yes", shell=True, check=True)
    assert file.exists()
    assert len(transport.pids("a")) == 2


@pytest.mark.parametrize("arguments", [["reset", "--yes", "--force"], ["check", "--metadata"]])
def test_a_relative_path_is_refused_since_a_remote_jobtop_starts_in_another_folder(
    transport, tmp_path, arguments
):
    file = write(tmp_path / "train.pid", f"{NO_PID}\n", age=DAY)
    result = run_jobtop(*arguments, file.name, *transport.options("a"), cwd=tmp_path)
    assert (result.returncode, "must start with /" in result.stderr, file.exists()) == (2, True, True)


@pytest.mark.parametrize("arguments", [["--via", "env {host}"], ["--host", ""], ["--slurm-job", ""]])
def test_bad_hosts_are_one_line_of_error_and_never_mean_this_machine(arguments, sleeper):
    result = run_jobtop(*arguments, "kill", sleeper, "--yes")
    assert (result.returncode, result.stderr.count("\n"), is_alive(sleeper)) == (2, 1, True)


def test_the_overview_shows_each_hosts_state_worst_first_and_leaves_nothing_behind(transport, sleeper):
    names = ["well", "banner", "password", "missing", "newer", "down"]
    with Terminal(JOBTOP, "-p", sleeper, *transport.options(",".join(names)), size=(80, 24)) as terminal:
        terminal.wait_for(
            r"6 hosts  4 not answering.*\n.*\n password +needs a password.*\n missing +no jobtop.*\n"
            r" newer +another version: jobtop 9\.0.*\n down +down: .*refused.*\n"
            r" well .*\d[GM] .*\n banner .*\d[GM] .*login banner"
        )
        terminal.type(END)
        terminal.wait_for("login banner: Welcome")
        assert b"\x1b]0;owned" not in terminal.output
        terminal.type("q")
        assert terminal.wait_for_exit() == 0
    assert not any(is_alive(pid) for name in names for pid in transport.pids(name))


def test_an_opened_host_marks_old_data_comes_back_and_kills(transport, sleeper):
    with Terminal(JOBTOP, "-p", sleeper, "--interval", 0.2, *transport.options("gpu-07")) as terminal:
        terminal.wait_for(r"gpu-07 .*\d[GM] ")
        terminal.type(ENTER)
        terminal.wait_for(rf"{sleeper} .*sleep 120")
        transport.set_down("gpu-07", True)
        os.kill(*transport.pids("gpu-07"), signal.SIGKILL)
        terminal.wait_for(r"\ds OLD(.|\n)*Connection refused")
        transport.set_down("gpu-07", False)
        wait_until(lambda: "OLD" not in terminal.read())
        terminal.type(ESCAPE)
        terminal.wait_for("1 host ")
        terminal.type(ENTER)
        terminal.wait_for(rf"{sleeper} .*sleep 120")
        terminal.type("k")
        terminal.wait_for("Kill 1 ")
        terminal.type(f"\t{ENTER}")
        terminal.wait_for("1 process ended")
    assert not is_alive(sleeper)
