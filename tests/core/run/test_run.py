import contextlib
import json
import os
import re
import signal
import subprocess
import sys

import psutil
import pytest

from jobtop.recording.codec import Processes
from jobtop.recording.reader import Recording
from jobtop.units import MIB
from tests.support.collecting import start
from tests.support.needs import RIGS, needs_program, needs_root
from tests.support.processes import JOBTOP, WORKLOADS, is_alive, run_jobtop, wait_until
from tests.support.terminal import Terminal

SIGNAL_LOG = (sys.executable, WORKLOADS / "signal_log.py")
CHURN = (sys.executable, WORKLOADS / "churn.py")
LEAVES = "setsid sleep 600 >/dev/null 2>&1 & echo $!"


@pytest.fixture(autouse=True)
def cache(home, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(home / "cache"))


def run(*arguments, **options):
    return run_jobtop("run", *arguments, **options)


def signal_probe_of(job):
    for child in psutil.Process(job.pid).children():
        with contextlib.suppress(psutil.NoSuchProcess):
            if child.name() == "cat":
                return child.pid
    return None


@pytest.mark.parametrize(
    ("script", "status", "words"),
    [("true", 0, "code 0"), ("exit 3", 3, "code 3"), ("kill -9 $$", 137, "killed by SIGKILL")],
)
def test_it_exits_with_the_jobs_status_and_says_once_how_it_ended(script, status, words):
    result = run("--", "sh", "-c", script)
    assert (result.returncode, result.stdout) == (status, "")
    assert result.stderr.count(words) == 1


def test_a_command_that_cannot_be_run_exits_as_in_a_shell(tmp_path):
    (script := tmp_path / "script").write_text("exit 5")
    results = [
        run("--", command) for command in ("no-such-command", "", tmp_path / "julia", script, tmp_path)
    ]
    assert [result.returncode for result in results] == [127, 127, 127, 126, 126]
    assert results[0].stderr == "jobtop: no-such-command: command not found\n"
    script.chmod(0o755)
    assert run("--", script).returncode == 5


@pytest.mark.parametrize("setting", ["always", "error"])
def test_the_jobs_setting_for_warnings_does_not_apply_to_jobtop(monkeypatch, setting):
    monkeypatch.setenv("PYTHONWARNINGS", setting)
    monkeypatch.setenv("PYTHONWARNDEFAULTENCODING", "1")
    assert run("--", "no-such-command").stderr == "jobtop: no-such-command: command not found\n"


def test_streams_descriptors_and_arguments_pass_through():
    reader, writer = os.pipe()
    script = f'cat; echo "$@" >/dev/fd/{writer}'
    result = run(
        "sh", "-c", script, "-", "--help", "-p", stdin=None, input=b"\xff\0", text=False, pass_fds=[writer]
    )
    assert (result.stdout, os.read(reader, 99)) == (b"\xff\0", b"--help -p\n")
    os.close(reader)
    os.close(writer)


def test_the_job_inherits_signal_settings_and_locale_as_without_jobtop():
    def look(*prefix):
        job = [*prefix, "sh", "-c", "echo $LC_CTYPE; exec grep -E 'Sig(Blk|Ign)' /proc/self/status"]
        variables = {"PATH": os.environ["PATH"], "LANG": "C", "XDG_CACHE_HOME": os.environ["XDG_CACHE_HOME"]}
        return subprocess.check_output(["nohup", *job], env=variables, stdin=subprocess.DEVNULL)

    assert look(JOBTOP, "run", "--") == look()


def test_a_reader_sees_the_end_of_output_that_the_job_has_closed(spawn):
    job = spawn.command(JOBTOP, "run", "--", "sh", "-c", "echo hi; exec >&-; read line")
    assert job.stdout.read() == "hi\n"
    assert job.poll() is None


@pytest.mark.parametrize("send", [os.kill, os.killpg], ids=["to jobtop", "to the group"])
def test_each_signal_reaches_the_job_once(spawn, send):
    job = start(spawn, JOBTOP, "run", "--", *SIGNAL_LOG)
    for number in (signal.SIGUSR1, signal.SIGTERM, signal.SIGXCPU, signal.SIGINT):
        probe = wait_until(lambda: signal_probe_of(job))
        send(job.pid, number)
        assert job.stdout.readline() == f"{number.name}\n"
        if send is os.killpg:
            wait_until(lambda before=probe: signal_probe_of(job) != before)
    job.send_signal(signal.SIGUSR2)
    assert (job.stdout.read(), job.wait(30)) == ("", 7)


def test_ctrl_c_ctrl_z_and_the_terminal_work_as_usual():
    with Terminal("bash", "--norc", "-i", env={"PS1": "> ", "HISTFILE": ""}, size=(400, 30)) as terminal:
        terminal.type(f"{JOBTOP} run -- sh -c 'echo A$((1))A; read x; echo got $x; exec sleep 600'\r")
        terminal.wait_for("A1A")
        terminal.type("\x1a")
        terminal.wait_for("Stopped")
        terminal.type("fg\r")
        terminal.wait_for(r"(?s)fg.*sleep 600")
        terminal.type("word\r")
        terminal.wait_for("got word")
        terminal.type("\x03")
        terminal.wait_for("killed by SIGINT")
        terminal.type("echo status $?\r")
        terminal.wait_for("status 130")


def test_ctrl_c_abandons_the_loop_around_it():
    loop = f"for n in 1 2; do {JOBTOP} run -- sh -c 'echo round '$n'; exec sleep 600'; done"
    with Terminal("bash", "-c", loop) as terminal:
        terminal.wait_for("round 1")
        terminal.type("\x03")
        assert terminal.wait_for_exit() == -signal.SIGINT


@pytest.mark.parametrize("flags", [(), ("--read-only",)])
def test_leftovers_are_ended_and_named(spawn, flags):
    job = start(spawn, JOBTOP, "run", *flags, "--", "sh", "-c", f"{LEAVES}; exit 4", stderr=subprocess.PIPE)
    assert "cleaned up 1 leftover process (sleep)" in job.stderr.read()
    assert job.wait() == 4
    assert not is_alive(job.job)


def test_leftovers_can_be_kept(spawn):
    job = start(spawn, JOBTOP, "run", "--keep-leftovers", "--", "sh", "-c", LEAVES, stderr=subprocess.PIPE)
    assert "left running: 1 leftover" in job.stderr.read()
    assert is_alive(job.job)


def test_a_child_that_jobtop_had_before_the_job_is_not_a_leftover(spawn):
    job = start(spawn, "sh", "-c", f"{LEAVES}; exec {JOBTOP} run -- true", stderr=subprocess.PIPE)
    assert "no leftovers" in job.stderr.read()
    assert is_alive(job.job)


def test_orphans_are_adopted_and_reaped_while_the_job_runs(spawn):
    job = start(spawn, JOBTOP, "run", "--", "sh", "-c", f"({LEAVES}); read line")
    orphan = psutil.Process(job.job)
    wait_until(lambda: orphan.ppid() == job.pid)
    orphan.kill()
    wait_until(lambda: not orphan.is_running())


@pytest.mark.parametrize("fault", ["1 / 0", "time.sleep(600)"])
def test_the_job_and_its_status_outlive_a_broken_monitor(spawn, fault):
    code = (
        "import time, jobtop.live, jobtop.run.watch, jobtop_tui.cli; jobtop.run.watch.VERDICT_SECONDS = 0.1\n"
        f"jobtop.live.LiveFeed.tick = lambda _: (print('tick', file=sys.stderr), {fault})\n"
    )
    command = [sys.executable, "-c", f"import sys\n{code}jobtop_tui.cli.main()", "run"]
    job = spawn.command(*command, "--", "sh", "-c", "read x; echo $x; exit 6", stderr=subprocess.PIPE)
    assert job.stderr.readline() == "tick\n"
    assert (job.communicate("on\n")[0], job.returncode) == ("on\n", 6)


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        ("1 / 0", "monitoring has stopped"),
        ("once.pop() or open('/proc/self/mem', opener=out_of_files) if once else 0", None),
    ],
    ids=["for good", "for one tick"],
)
def test_monitoring_is_said_to_have_stopped_only_if_it_has(spawn, fault, said):
    code = f"""
import errno, sys, jobtop.live, jobtop_tui.cli
def out_of_files(*_): raise OSError(errno.EMFILE, "")
once, tick = [0], jobtop.live.LiveFeed.tick
jobtop.live.LiveFeed.tick = lambda feed: ({fault}, print("tick", file=sys.stderr), tick(feed))[-1]
jobtop_tui.cli.main()
"""
    job = spawn.command(sys.executable, "-c", code, "run", "--interval", 0.1, "cat", stderr=subprocess.PIPE)
    assert (said or "tick") in job.stderr.readline()


def test_a_job_that_ends_before_the_first_sample_is_not_said_to_be_unwatched():
    code = """
import time, jobtop.run, jobtop_tui.cli
from jobtop.run.watch import Watch
watch, lines = Watch._watch, jobtop.run.summary.lines
Watch._watch = lambda self: (self._ended.wait(), time.sleep(0.2), watch(self))
jobtop.run.summary.lines = lambda *given: (given[3]._thread.join(), lines(*given))[1]
jobtop_tui.cli.main()
"""
    said = subprocess.check_output([sys.executable, "-c", code, "run", "true"], stderr=subprocess.STDOUT)
    assert said == b"jobtop: true exited with code 0 after 0s; no leftovers\n"


def test_a_broken_config_does_not_stop_the_job(write_config):
    write_config("interval = [")
    result = run("--", "echo", "ran")
    assert (result.returncode, result.stdout) == (0, "ran\n")
    assert "config.toml" in result.stderr


@pytest.mark.component
def test_a_python_job_that_the_kernel_kills_finishes_with_auto_gc(make_cgroup):
    expected = subprocess.check_output([*CHURN, "hurry"], text=True)
    assert subprocess.call([*CHURN, "hurry"], preexec_fn=make_cgroup(250 * MIB).enter) == -signal.SIGKILL
    result = run("--auto-gc", "--", *CHURN, preexec_fn=make_cgroup(250 * MIB).enter)
    assert (result.returncode, result.stdout) == (0, expected), result.stderr
    assert re.search(r"of its 250M limit; [1-9]\d* collections? freed", result.stderr)


@pytest.mark.component
def test_auto_gc_names_a_leak_that_it_cannot_fix(make_cgroup):
    result = run("--auto-gc", "--", *CHURN, "leak", preexec_fn=make_cgroup(300 * MIB).enter)
    assert result.returncode == 137
    assert result.stderr.count("leak that GC cannot fix") == 1
    assert "OOM-killed" in result.stderr


def test_even_a_brief_job_is_recorded(tmp_path):
    assert run("--record", tmp_path / "job.db", "--", "true").returncode == 0
    assert json.loads(run_jobtop("report", tmp_path / "job.db", "--json").stdout)["exit_code"] == 0


def test_a_job_that_is_oom_killed_at_once_is_said_to_be(make_cgroup):
    result = run("--", "tail", "/dev/zero", preexec_fn=make_cgroup(100 * MIB).enter)
    assert result.returncode == 137
    assert "the kernel OOM-killed tail" in result.stderr
    assert result.stderr.count("killed") == 1


def test_the_kernel_would_kill_a_tiny_job_before_jobtop(make_cgroup):
    script = "cat /proc/self/oom_score_adj /proc/$PPID/oom_score_adj"
    job, jobtop = map(int, run("sh", "-c", script, preexec_fn=make_cgroup(300 * MIB).enter).stdout.split())
    assert (job - jobtop) / 1000 * 300 * MIB >= 64 * MIB


def test_what_the_shell_started_before_it_became_jobtop_is_no_leftover(spawn, tmp_path):
    os.mkfifo(tmp_path / "started")
    os.mkfifo(tmp_path / "orphaned")
    beside = "(read _ < started; (sleep 600 & echo $! > pid); echo > orphaned) >/dev/null 2>&1 &"
    script = f"{beside} exec {JOBTOP} run -- sh -c 'echo > started; read _ < orphaned; exit 1'"
    job = spawn.command("sh", "-c", script, cwd=tmp_path, stderr=subprocess.PIPE)
    assert "no leftovers" in job.communicate()[1]
    assert is_alive(int((tmp_path / "pid").read_text()))


def test_a_recorder_inside_the_script_that_it_records_is_no_part_of_it(spawn, tmp_path):
    file = tmp_path / "job.jobtop"
    script = spawn.command("sh", "-c", f"{JOBTOP} record {file} -p $$ --interval 0.1 & read _; exit 1")
    wait_until(lambda: "still running" in run_jobtop("report", file).stdout, every=0.5)
    script.communicate("\n")  # until the recorder has closed its output too
    report = json.loads(run_jobtop("report", file, "--json").stdout)
    assert "Leftovers" not in report["evidence"]
    assert (report["peak_memory"] or 0) < 8 * MIB


@pytest.fixture
def fails_once_squeue_is_asked(tmp_path, monkeypatch):
    (squeue := tmp_path / "squeue").write_text(f"#!/bin/sh\nsleep 600 & touch {tmp_path}/asked; wait\n")
    squeue.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    monkeypatch.setenv("SLURMD_NODENAME", "n1")
    waits = "import os, time\nwhile not os.path.exists('asked'): time.sleep(0.05)\nraise SystemExit(1)"
    return "--record", "job.rec", "--", sys.executable, "-c", waits


def test_a_slow_squeue_that_jobtop_asks_is_no_part_of_the_job(fails_once_squeue_is_asked, tmp_path):
    assert run(*fails_once_squeue_is_asked, cwd=tmp_path).returncode == 1
    report = run_jobtop("report", tmp_path / "job.rec").stdout
    assert ("exited with code 1" in report, "squeue" in report) == (True, False)


def test_jobtops_own_processes_are_no_neighbours(fails_once_squeue_is_asked, make_cgroup, tmp_path):
    run(*fails_once_squeue_is_asked, cwd=tmp_path, preexec_fn=make_cgroup(300 * MIB).enter)
    with contextlib.closing(Recording(str(tmp_path / "job.rec"))) as recording:
        [part] = recording.parts()
        *_, last = recording.samples(part, recording.approach(part, part.end, MIB), Processes())
    assert last.own_cgroup not in last.outside_cgroups


@pytest.mark.component
def test_under_slurm_the_allocation_is_the_limit_and_a_warning_arrives_once(tmp_path):
    needs_root()
    needs_program("slurmctld")
    script = """
    srun --mem=1000M "$0" run -- sh -c 'echo $JULIA_HEAP_SIZE_HINT; exec "$@"' - "$@" >out &
    lines() { until [ "$(wc -l <out)" -ge "$1" ]; do sleep 0.1; done; }
    lines 2; scancel --signal=USR1 "$(squeue -ho %i)"
    lines 3; scancel --signal=USR2 "$(squeue -ho %i)"
    wait $!
    """
    (out := tmp_path / "out").touch()
    command = [RIGS / "with-slurm", "sh", "-c", script, JOBTOP, *SIGNAL_LOG]
    assert subprocess.call(command, cwd=tmp_path, timeout=100) == 7
    hint, _, *signals = out.read_text().split()
    assert (hint, signals) == ("1000M", ["SIGUSR1"])
