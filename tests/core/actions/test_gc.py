import contextlib
import json
import os
import signal
import sys
import threading
from pathlib import Path

import msgspec
import psutil
import pytest

from jobtop.actions import audit
from jobtop.actions.gate import Gate
from jobtop.actions.gc import GcOutcome, GcPlan, GcRequest, Target
from jobtop.actions.inject.helper import Helper
from jobtop.actions.inject.target_process import TargetProcess
from jobtop.config import Config
from jobtop.config.gc import parse_signal
from jobtop.errors import BadInputError, RefusedError
from jobtop.sources.linux.procfs import Procfs
from jobtop.units import MIB
from tests.support.collecting import HOOKED, gc, is_well, python, start, start_garbage
from tests.support.needs import needs, needs_program, needs_root
from tests.support.processes import WORKLOADS, run_jobtop, wait_until

NOBODY = 65534
FORGER = """
import ctypes, json, os, sys
trigger = os.open(sys.argv[1], os.O_RDONLY | os.O_NONBLOCK) if sys.argv[1] else os.pipe2(os.O_NONBLOCK)[0]
os.setresuid(*[int(sys.argv[2])] * 3)
advert = dict(protocol=1, runtime="Python", pid=os.getpid() + int(sys.argv[3]), trigger=trigger,
              inode=os.fstat(trigger).st_ino, started=0, finished=0)
os.write(ctypes.CDLL(None).memfd_create(b"jobtop-gc", 0), json.dumps(advert).encode())
print(os.getpid(), flush=True); input()
try: print(os.read(trigger, 9))
except BlockingIOError: print(b"")
"""


def rss(pid):
    return psutil.Process(pid).memory_info().rss


def start_java(spawn, *flags, **options):
    return start(spawn, needs_program("java"), "-Xmx1g", *flags, WORKLOADS / "Garbage.java", **options)


def test_a_job_with_no_garbage_frees_nothing(spawn):
    result = gc(start_garbage(spawn, "tidy", "working", env=HOOKED).pid)
    assert (result["outcome"], result["freed"], result["status"]) == ("nothing", 0, 0)


def test_a_stopped_job_is_pending_and_collects_later(spawn):
    job = start_garbage(spawn, "working", env=HOOKED)
    job.send_signal(signal.SIGSTOP)
    wait_until(lambda: psutil.Process(job.pid).status() == "stopped")
    result = gc(job.pid)
    assert (result["outcome"], result["status"]) == ("pending", 1)
    job.send_signal(signal.SIGCONT)
    wait_until(lambda: rss(job.pid) < 50 * MIB)


@pytest.mark.parametrize(
    "flags", [(), ("--signal", "USR1"), ("--signal", "USR2", "--yes"), ("--signal", "9")]
)
def test_python_with_no_hook_and_no_handler_is_refused_and_unharmed(spawn, flags):
    job = start_garbage(spawn, "tidy")
    result = run_jobtop("gc", job.pid, *flags)
    assert result.returncode == 3
    assert is_well(job)


def test_a_refusal_says_in_one_line_how_to_make_the_job_collectable(spawn):
    [line] = run_jobtop("gc", spawn.command("cat").pid).stderr.splitlines()
    assert "jobtop run" in line
    assert "--signal" in line


def test_a_wrappers_refusal_names_the_process_that_can_collect(spawn):
    job = start(spawn, "sh", "-c", '"$@"; true', "sh", sys.executable, WORKLOADS / "garbage.py", env=HOOKED)
    assert f"jobtop gc {job.job}" in gc(job.pid)["reason"]


def test_a_programs_own_handler_is_used_when_named(spawn):
    job = start_garbage(spawn, "handler")
    assert gc(job.pid, "--signal", "sigusr1")["freed"] > 90 * MIB
    assert is_well(job)


def test_a_rule_in_the_config_names_the_signal(spawn, write_config):
    write_config('[[gc.rules]]\ncommand = "garbage.py*handler"\nsignal = "USR1"')
    assert gc(start_garbage(spawn, "handler").pid)["freed"] > 90 * MIB


def test_a_signal_that_is_caught_for_something_else_needs_yes(spawn):
    job = start_garbage(spawn, "handler", "submitit.core._submit")
    assert "requeue" in gc(job.pid, "--signal", "USR1")["reason"]
    assert "to stop" in gc(job.pid, "--signal", "INT")["reason"]
    assert is_well(job)
    assert rss(job.pid) > 100 * MIB


def test_a_process_that_dies_of_the_signal_has_not_freed_anything(spawn):
    code = "import os, signal; x = b'x' * (99 << 20); signal.signal(10, lambda *_: os._exit(0))"
    job = start(spawn, sys.executable, "-c", f"{code}; print(1, flush=True); input()")
    result = gc(job.pid, "--signal", "USR1")
    assert (result["outcome"], result["freed"], result["status"]) == ("nothing", 0, 1)
    assert "ended" in result["reason"]


def test_read_only_mode_refuses_and_logs(spawn):
    job = start_garbage(spawn, "working", env=HOOKED)
    assert gc(job.pid, "--read-only")["outcome"] == "refused"
    assert rss(job.pid) > 100 * MIB
    assert json.loads(audit.path().read_text())["event"] == "refused"


def test_a_job_collects_in_every_process_that_can(spawn):
    jobs = [start_garbage(spawn, "working", env=HOOKED) for _ in range(2)] + [spawn.command("cat")]
    gate = Gate(Config())
    plan = gate.plan(GcRequest(tuple(Procfs().find(job.pid) for job in jobs)))
    assert (len(plan.targets), len(plan.skipped)) == (2, 1)
    outcome = gate.apply(msgspec.json.decode(msgspec.json.encode(plan), type=GcPlan))
    assert outcome.freed > 180 * MIB
    assert msgspec.json.decode(msgspec.json.encode(outcome), type=GcOutcome) == outcome


@pytest.mark.parametrize("method", ["hook", "jcmd", "late-hook", "remote-exec", "signal"])
def test_an_edited_plan_is_checked_afresh(spawn, method):
    cat = spawn.command("cat")
    process = Procfs().find(cat.pid)
    with pytest.raises(RefusedError):
        Gate(Config()).apply(GcPlan((Target(process, "java", method, "", int(signal.SIGUSR1)),)))
    with pytest.raises(BadInputError):
        Gate(Config()).apply(GcPlan((Target(process._replace(start_time=1.0), "java", method, ""),)))
    assert is_well(cat)


@pytest.mark.parametrize("kind", ["file", "fifo", "another's pipe", "another's advert"])
def test_a_forged_advert_gets_nothing_written(spawn, tmp_path, kind):
    path, uid = "", os.getuid()
    if kind in ("file", "fifo"):
        (os.mkfifo if kind == "fifo" else Path.touch)(path := tmp_path / "precious")
    if kind == "another's pipe":
        needs_root()
        needs(Path("/proc/self/uid_map").read_text().split()[2] != "1", "more users than one")
        uid = NOBODY
    job = start(spawn, sys.executable, "-c", FORGER, path, uid, int(kind == "another's advert"))
    assert gc(job.pid)["status"] == 3
    assert job.communicate("\n")[0] == "b''\n"


@pytest.mark.parametrize(("text", "number"), [("USR1", 10), (" sigusr2 ", 12), ("10", 10), ("RTMIN+2", 36)])
def test_signals_are_read_as_people_write_them(text, number):
    assert parse_signal(text) == number


@pytest.mark.parametrize("arguments", [("1", "--signal", "NOPE"), ("1", "--signal", "0"), ("4194999",), ()])
def test_bad_input_is_one_line(arguments):
    result = run_jobtop("gc", *arguments)
    assert (result.returncode, len(result.stderr.splitlines())) == (2, 1)


@pytest.mark.component
def test_python_3_14_is_injected_only_after_confirmation(spawn):
    job = start_garbage(spawn, "working", "finalizer", interpreter=python("3.15"))
    assert gc(job.pid)["status"] == 3
    assert rss(job.pid) > 100 * MIB
    assert gc(job.pid, "--yes")["freed"] > 90 * MIB
    assert job.stdout.readline() == "finalized on main\n"


@pytest.mark.component
def test_a_jvm_collects_through_jcmd_and_is_never_sent_usr2(spawn):
    job = start_java(spawn)
    assert gc(job.pid, "--signal", "USR2", "--yes")["status"] == 3
    assert gc(job.pid)["freed"] > 200 * MIB
    assert is_well(job)


@pytest.mark.component
def test_a_helper_runs_as_the_targets_user_with_none_of_jobtops_environment(spawn):
    needs_root()
    job = spawn.command("/bin/cat", user=NOBODY, group=NOBODY, extra_groups=[], cwd="/")
    proc = TargetProcess(Procfs(), Procfs().find(job.pid))
    with contextlib.closing(Helper(proc, ["/bin/sh", "-c", "echo $(id -u) $(id -G) $HOME"])) as helper:
        wait_until(lambda: helper.status() == 0)
        assert helper.last_error() == f"{NOBODY} {NOBODY}"


@pytest.mark.component
def test_a_jvm_that_keeps_its_freed_heap_is_not_said_to_have_freed_nothing(spawn):
    flags = ("-XX:+UseParallelGC", "-Xms1g", "-XX:+AlwaysPreTouch")  # this collector is Java 8's default
    answer = gc(start_java(spawn, *flags).pid)
    assert answer["outcome"] == "nothing"
    assert "keep freed heap for reuse" in answer["reason"]


@pytest.mark.component
def test_a_jvm_that_sigquit_would_kill_is_refused(spawn):
    job = start_java(spawn, "-Xrs")
    assert "-Xrs" in gc(job.pid)["reason"]
    assert is_well(job)


@pytest.mark.component
def test_a_program_that_only_loads_libjvm_is_refused(spawn):
    library = Path(needs_program("java")).resolve().parents[1] / "lib/server/libjvm.so"
    code = f"import ctypes, os, signal; ctypes.CDLL('{library}'); signal.signal(3, lambda *_: os._exit(1))"
    job = start(spawn, sys.executable, "-c", f"{code}; print(1, flush=True); print(input())")
    assert gc(job.pid)["status"] == 3
    assert is_well(job)


@pytest.mark.component
@pytest.mark.parametrize(
    ("command", "warning"),
    [
        (["node", "-e", "console.log(1); process.stdin.pipe(process.stdout)"], "debugger"),
        (["ruby", "-e", "STDOUT.sync = true; puts 1; print gets"], "Ruby"),
    ],
)
def test_runtimes_that_catch_usr1_for_something_else_are_unharmed(spawn, command, warning):
    job = start(spawn, needs_program(command[0]), *command[1:])
    assert gc(job.pid)["status"] == gc(job.pid, "--signal", "USR2")["status"] == 3
    assert warning in gc(job.pid, "--signal", "USR1")["reason"]
    assert is_well(job)


def test_a_process_whose_memory_cannot_be_read_in_time_is_refused(spawn, monkeypatch):
    process, never = Procfs().find(spawn.command("sleep", 60).pid), threading.Event()
    monkeypatch.setattr("jobtop.actions.inject.target_process.READ_SECONDS", 0.05)
    monkeypatch.setattr(TargetProcess, "_read_files", lambda self: never.wait())
    with pytest.raises(RefusedError, match="stuck in the kernel"):
        Gate(Config()).plan(GcRequest((process,)))
    never.set()
