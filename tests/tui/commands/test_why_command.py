"""`jobtop why` and the stacks in `stuck`, on real processes."""

import json
import re
import sys

import pytest

from jobtop import hooks
from jobtop.actions import audit
from jobtop.actions.stacks import stacks_of
from jobtop.sources.linux.procfs import Procfs
from jobtop.sources.process import py_spy
from tests.support.collecting import python, start
from tests.support.hosts import FakeTransport
from tests.support.processes import JOBTOP, run_jobtop, wait_until
from tests.support.stacks import needs_stacks, waiting_ranks

SENTENCE = "rank 1 waits in load_shard (waiting_ranks.py:22)"


@pytest.fixture(autouse=True)
def _stacks():
    needs_stacks()


def why(*arguments, **options):
    done = run_jobtop("why", *arguments, "--json", "--seconds", 0.5, **options)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_the_odd_rank_comes_first_in_read_only_mode_with_no_py_spy_on_the_path(spawn, tmp_path):
    launcher, pids = waiting_ranks(spawn, tmp_path)
    answer = why(launcher.pid, "--read-only", "--yes", env={"PATH": "/nonexistent"})
    odd, others = answer["stacks"][:2]
    assert answer["summary"].startswith(SENTENCE)
    assert answer["summary"].endswith("ranks 0, 2 wait for it in all_reduce")
    assert (odd["pids"], odd["ranks"], odd["still"], others["ranks"]) == ([pids[1]], [1], True, [0, 2])
    assert odd["frames"][-1]["function"] == "<module>"
    assert (answer["memory"], answer["locals"]) == (None, None)
    assert not audit.path().exists()


def test_locals_single_out_a_rank_and_no_secret_is_shown_or_logged(spawn, tmp_path):
    launcher, pids = waiting_ranks(spawn, tmp_path, "ahead")
    answer = why(launcher.pid, "--locals", "--yes")
    assert answer["summary"].endswith("step is 4 in rank 1, and 3 in ranks 0, 2")
    assert answer["stacks"][0]["pids"] == [pids[1]]
    log = audit.path().read_text()
    assert [json.loads(line)["event"] for line in log.splitlines()] == ["started", "done"]
    assert "step" not in log
    assert not any(secret in json.dumps(answer) for secret in ("hunter", "s3cret"))


@pytest.mark.component
def test_locals_need_consent_and_are_refused_in_read_only_mode(spawn, tmp_path):
    launcher, _ = waiting_ranks(spawn, tmp_path, "ahead")
    answer = why(launcher.pid, "--locals")
    assert answer["locals"] is None
    assert answer["stacks"]
    assert "add --yes" in answer["notes"][0]
    assert run_jobtop("why", launcher.pid, "--locals", "--yes", "--read-only").returncode == 3


@pytest.mark.component
def test_a_rank_that_writes_while_the_others_wait_is_said_to_work(spawn, tmp_path):
    launcher, _ = waiting_ranks(spawn, tmp_path, "works")
    done = run_jobtop("why", launcher.pid)
    assert done.stdout.startswith("it is working: rank 1 works in load_shard")


def test_yes_alone_shows_the_count_that_singles_out_a_rank_and_the_turn_that_it_skipped(spawn, tmp_path):
    launcher, pids = waiting_ranks(spawn, tmp_path, "skips")
    answer = why(launcher.pid, "--yes")
    assert answer["summary"].startswith("rank 1 may have skipped a turn at waiting_ranks.py:29; ranks 0")
    assert answer["stacks"][0]["pids"] == [pids[1]]
    assert {variable["name"] for variable in answer["locals"]} == {"step"}


@pytest.mark.component
def test_a_census_that_failed_is_in_the_sentence_with_the_growth_seen_from_outside(spawn):
    code = (
        "import threading, time\ndef work(kept=[]):\n"
        " while True: kept.append(b'x' * 100_000); time.sleep(0.02)\n"
        "(t := threading.Thread(target=work)).start(); print(); t.join()"
    )
    job = spawn.command(sys.executable, "-uc", code)
    job.stdout.readline()
    answer = why(job.pid, "--yes")
    assert re.search("its memory grew by .*, but could not be counted", answer["summary"])
    assert "main thread" in answer["memory"][0]["remedy"]


@pytest.mark.component
def test_a_heartbeat_is_known_by_its_timer_on_a_python_that_states_no_thread_ids(spawn):
    code = (
        "import os, threading, time\ndef beat(): print(os.getpid(), flush=True); time.sleep(600)\n"
        "threading.Thread(target=beat).start(); threading.Event().wait()"
    )
    job = start(spawn, python("3.9"), "-c", code)
    assert [group["wait"] for group in why(job.pid)["stacks"]] == ["lock", "timer"]


def test_a_program_that_is_not_python_gets_the_reason(spawn):
    done = run_jobtop("why", spawn.command("sleep", "600").pid)
    assert done.returncode == 3
    assert "is not Python" in done.stdout


@pytest.mark.component
@pytest.mark.parametrize("arguments", [(), ("1", "--job", "x"), ("1", "--seconds", "1e9")])
def test_bad_usage_is_one_line(arguments):
    done = run_jobtop("why", *arguments)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)


@pytest.mark.parametrize("hooked", [True, False])
def test_where_py_spy_is_denied_only_a_hook_that_is_there_answers(spawn, tmp_path, monkeypatch, hooked):
    env = {"PYTHONPATH": str(hooks.FILES["python"].parent)} if hooked else {}
    _, pids = waiting_ranks(spawn, tmp_path, env=env)
    (denied := tmp_path / "py-spy").write_text("#!/bin/sh\necho 'Permission Denied: Try sudo' >&2; exit 1\n")
    denied.chmod(0o755)
    monkeypatch.setattr(py_spy, "_installed", lambda: str(denied))
    monkeypatch.setattr(py_spy, "yama_scope", lambda: 3)
    monkeypatch.setattr("jobtop.actions.stacks.ANSWER_SECONDS", 30)
    [read] = stacks_of((Procfs().find(pids[1]),), 0.1)
    if hooked:
        [main] = read.threads
        assert [frame.function for frame in main.frames if not frame.library] == [
            "load_shard",
            "train",
            "<module>",
        ]
        assert main.held
    else:
        assert read.reason.startswith("Yama forbids")
        assert read.reason.endswith("start the job with `jobtop run`")


@pytest.mark.component
def test_two_names_of_one_machine_count_once_and_a_host_that_is_down_is_named(spawn, tmp_path):
    launcher, pids = waiting_ranks(spawn, tmp_path)
    snapshot = json.loads(run_jobtop("snapshot", "--json", "--attach", launcher.pid).stdout)
    job = next(process["job"] for process in snapshot["processes"] if process["pid"] == pids[1])
    done = run_jobtop(*FakeTransport(tmp_path).options("a,b,down"), "why", "--job", job, "--json")
    answer = json.loads(done.stdout)
    assert (answer["stacks"][0]["pids"], answer["stacks"][0]["hosts"]) == ([pids[1]], ["a"])
    assert (done.returncode, answer["notes"][0].partition(":")[0]) == (1, "down")


@pytest.mark.component
def test_the_recording_and_the_report_keep_the_line_of_an_early_hang(spawn, tmp_path, write_config):
    write_config("[findings]\nstall_after = 3\n")
    launcher, _ = waiting_ranks(spawn, tmp_path)
    file = tmp_path / "hang.jobtop"
    spawn.command(JOBTOP, "record", file, "--attach", launcher.pid, "--interval", 0.3)
    wait_until(lambda: SENTENCE in " ".join(run_jobtop("report", file).stdout.split()), seconds=60, every=2)
