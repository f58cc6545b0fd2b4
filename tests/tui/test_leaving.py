"""A confirmed kill or reset is carried through, however jobtop is left."""

import contextlib
import fcntl
import json
import os
import shlex
import signal
import subprocess
import sys

import psutil
import pytest

from jobtop.actions import audit
from tests.support.hosts import FakeTransport, start_sshd
from tests.support.metadata import Tao, verdict
from tests.support.needs import RIGS, needs_program, needs_root
from tests.support.processes import JOBTOP, is_alive, wait_until
from tests.support.terminal import END, ENTER, RIGHT, Terminal

STUBBORN = "import signal, time; signal.signal(15, lambda *_: print('asked')); print(); time.sleep(120)"
# The screen has no option for the grace period.
SHORT_GRACE = """
import functools
from jobtop_tui import cli
from jobtop_tui.ui.screens import kill
kill.KillRequest = functools.partial(kill.KillRequest, grace=1.5)
cli.main()
"""
slow = pytest.mark.component


@pytest.fixture
def stubborn(spawn):
    process = spawn.command(sys.executable, "-uc", STUBBORN)
    process.stdout.readline()
    return process


def audited():
    return [json.loads(line)["event"] for line in audit.path().read_text().splitlines()]


def leave(terminal, ways):
    for way in ways:
        if way is None:
            terminal.hang_up()
        elif isinstance(way, str):
            terminal.type(way)
        else:
            terminal.process.send_signal(way)


@pytest.mark.parametrize(
    ("ways", "remote"),
    [
        (["qq"], False),
        ([None, signal.SIGHUP], False),
        pytest.param(["\x03"], False, marks=slow),
        pytest.param(["\x11"], False, marks=slow),
        pytest.param([f"q\x10quit{ENTER}"], False, marks=slow),
        pytest.param(["\x1a\x03"], False, marks=slow),
        pytest.param([signal.SIGTERM], False, marks=slow),
        pytest.param(["qq"], True, marks=slow),
        pytest.param([None], True, marks=slow),
    ],
    ids=repr,
)
def test_sigkill_follows_however_the_screen_is_left(stubborn, tmp_path, ways, remote):
    options = FakeTransport(tmp_path).options("a") if remote else ()
    with Terminal(sys.executable, "-c", SHORT_GRACE, "-p", stubborn.pid, *options) as terminal:
        if remote:
            terminal.wait_for(r"\d/\d")
            terminal.type(ENTER)
        terminal.wait_for(f"{stubborn.pid} ")
        terminal.type(f"{END}k")
        terminal.wait_for("Kill 1 ")
        terminal.type(RIGHT + ENTER)
        assert stubborn.stdout.readline() == "asked\n"
        leave(terminal, ways)
        terminal.wait_for_exit()
        assert (stubborn.wait(5), audited()) == (-signal.SIGKILL, ["started", "done"])
        if None not in ways:
            assert terminal.is_restored()
            assert b"1 process ended (1 needed SIGKILL)" in terminal.output


def test_a_quit_in_the_same_breath_as_the_consent_drops_nothing(stubborn):
    with Terminal(sys.executable, "-c", SHORT_GRACE, "-p", stubborn.pid) as terminal:
        terminal.wait_for(f"{stubborn.pid} ")
        terminal.type("k")
        terminal.wait_for("Kill 1 ")
        terminal.type(f"{RIGHT}{ENTER}\x03")
        terminal.wait_for("finishing the kill first")
        leave(terminal, ["\x1a\x03", signal.SIGTERM])
        terminal.wait_for_exit()
    assert stubborn.wait(5) == -signal.SIGKILL


@pytest.mark.parametrize(
    ("ways", "status"),
    [
        (["\x1a", "\x03", "\x03"], 130),
        pytest.param([None], -signal.SIGHUP, marks=slow),
        pytest.param([signal.SIGTERM], -signal.SIGTERM, marks=slow),
    ],
    ids=repr,
)
def test_the_command_finishes_its_kill_before_it_obeys_a_signal(stubborn, ways, status):
    def as_in_the_foreground(*command):
        reset = (
            "import os, signal, sys; signal.signal(2, signal.SIG_DFL); os.execv(sys.argv[1], sys.argv[1:])"
        )
        return Terminal(sys.executable, "-c", reset, *command)

    with as_in_the_foreground(JOBTOP, "kill", stubborn.pid, "--yes", "--grace", 1) as terminal:
        assert stubborn.stdout.readline() == "asked\n"
        leave(terminal, ways)
        assert terminal.wait_for_exit() == status
    assert (stubborn.wait(5), audited()) == (-signal.SIGKILL, ["started", "done"])


@pytest.mark.parametrize("what", ["transport", pytest.param("remote jobtop", marks=slow)])
def test_a_remote_jobtop_finishes_its_kill_when_the_connection_drops(spawn, stubborn, what):
    # The remote jobtop shares the transport's process group, so ending that group would end it too.
    via = shlex.join(["sh", "-c", 'exec 3<&0; "$@" <&3 & wait', "{host}"])
    options = "--host", "a", "--via", via, "--remote-command", shlex.quote(JOBTOP)
    client = spawn.command(JOBTOP, "kill", stubborn.pid, "-y", "--grace", 2, *options, stderr=subprocess.PIPE)
    assert stubborn.stdout.readline() == "asked\n"
    [transport] = psutil.Process(client.pid).children()
    [remote_jobtop] = transport.children()
    transport.kill() if what == "transport" else remote_jobtop.send_signal(signal.SIGHUP)
    assert stubborn.wait(30) == -signal.SIGKILL
    wait_until(lambda: not is_alive(remote_jobtop.pid))
    assert "done" in audited()


@contextlib.contextmanager
def waiting_for_the_lock(tao, terminal):
    """Holds up a reset that is confirmed in the block, until the block ends."""
    with open(tao.record.with_name(f"{tao.record.stem}_lock.lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield
        terminal.wait_for("finishing the reset first")


def test_a_reset_is_finished_by_the_command(tmp_path):
    tao = Tao(tmp_path, "5.3")
    with Terminal(JOBTOP, "reset", tao.record, "--force") as terminal:
        terminal.wait_for(r"Reset it\?")
        with waiting_for_the_lock(tao, terminal):
            terminal.type(f"y{ENTER}")
            wait_until(lambda: audit.path().exists())
            os.kill(terminal.process.pid, signal.SIGTERM)
        assert terminal.wait_for_exit() == -signal.SIGTERM
    assert (verdict(tao.record), audited()) == ("finished", ["started", "done"])


@slow
def test_a_reset_is_finished_by_the_screen(tmp_path, stubborn):
    tao = Tao(tmp_path, "5.3")
    with Terminal(JOBTOP, "-p", stubborn.pid, "--metadata", tmp_path) as terminal:
        terminal.wait_for("quit")
        for keys, shown in (("r", r"(stale|unknown) +tao"), ("r", "-> "), ("f", "Reset 1")):
            terminal.type(keys)
            terminal.wait_for(shown)
        with waiting_for_the_lock(tao, terminal):
            terminal.type(f"{RIGHT}{ENTER}\x03")
        assert terminal.wait_for_exit() == 0
    assert (verdict(tao.record), audited()) == ("finished", ["started", "done"])


HUNG = """
from jobtop.actions import finishing
from jobtop.actions.kill import KillPlan
finishing.HUNG_SECONDS = 0.1
with finishing.finishing(print):
    finishing.Confirmed(KillPlan((), grace=0.1))
"""


def test_an_action_that_hangs_does_not_hold_jobtop_for_ever(spawn):
    process = spawn.command(sys.executable, "-c", HUNG)
    assert process.wait(30) == 0
    assert "finishing the kill first" in process.stdout.read()


@slow
@pytest.mark.isolated
def test_a_kill_outlasts_its_ssh_connection(spawn, stubborn, tmp_path):
    options = "--yes", "--grace", 2, "--host", "gpu01", "--remote-command", JOBTOP
    client = spawn.command(JOBTOP, "kill", stubborn.pid, *options, env=start_sshd(spawn, tmp_path))
    assert stubborn.stdout.readline() == "asked\n"
    [ssh] = psutil.Process(client.pid).children()
    ssh.kill()
    assert (client.wait(30), stubborn.wait(30)) == (1, -signal.SIGKILL)
    wait_until(lambda: audited() == ["started", "unknown", "done"])


IN_SLURM = """
jobtop=$0 python=$1 stubborn=$2
job=$(sbatch --parsable -N1 --mem=1G --wrap "sleep 120")
until [ "$(squeue -h -j $job -o %T)" = RUNNING ]; do sleep 0.2; done
"$python" -uc "$stubborn" >said & target=$!
until [ -s said ]; do sleep 0.1; done
"$jobtop" --slurm-job $job --remote-command "$jobtop" kill $target --yes --grace 8 & client=$!
until grep -q asked said; do sleep 0.1; done
kill -HUP $client
wait $target
echo $? >status
"""


@slow
@pytest.mark.timeout(240)
def test_a_kill_through_srun_outlasts_a_hangup(tmp_path):
    needs_root()
    needs_program("slurmctld")
    script = "bash", "-c", IN_SLURM, JOBTOP, sys.executable, STUBBORN
    subprocess.run([RIGS / "with-slurm", *script], cwd=tmp_path, check=True)
    assert int((tmp_path / "status").read_text()) == 128 + signal.SIGKILL
