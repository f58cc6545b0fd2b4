"""`jobtop kill`, as installed."""

import json
import os
import pty

import pytest

from jobtop.actions import audit
from tests.support.killing import children_of, needs_other_users
from tests.support.processes import JOBTOP, is_alive, run_jobtop, wait_until

pytestmark = pytest.mark.isolated


def test_json_is_one_object_and_a_dry_run_signals_nothing(spawn):
    tree = spawn("stubborn_tree", "deaf")
    pids = [tree.pid, *children_of(tree)]
    dry = run_jobtop("kill", tree.pid, "--dry-run", "--json")
    assert dry.returncode == 0
    assert [json.loads(dry.stdout)[key] for key in ("targets", "ended", "survivors")] == [pids, [], []]
    assert all(map(is_alive, pids))
    real = run_jobtop("kill", tree.pid, "--yes", "--json", "--grace", "0.1")
    assert real.returncode == 0
    assert [json.loads(real.stdout)[key] for key in ("targets", "ended", "survivors")] == [pids, pids, []]
    assert json.loads(real.stdout).keys() == {
        "targets", "ended", "survivors", "spared", "reasons", "freed", "gpu_freed", "notes",
    }  # fmt: skip
    assert not any(map(is_alive, pids))


def test_the_plan_names_each_worker_and_its_script_on_one_line(spawn):
    tree = spawn("stubborn_tree", "worker", *["plain"] * 6)
    lines = run_jobtop("kill", tree.pid, "--dry-run", env={"COLUMNS": "80"}).stdout.splitlines()
    assert max(map(len, lines)) == 80
    (worker,) = (line for line in lines if "pt_data_worker" in line)
    assert " stubborn_tree.py worker" in worker


def test_it_kills_only_after_a_yes_on_a_terminal(spawn):
    target = spawn.command("sh", "-c", "read x", "\x1b]0;title\x07")
    unasked = run_jobtop("kill", target.pid, stdin=None, input="y\n")
    assert (unasked.returncode, "--yes" in unasked.stderr) == (3, True)
    assert str(target.pid) in unasked.stdout
    assert "\x1b" not in unasked.stdout
    keyboard, terminal = pty.openpty()
    for answer, status in [(b"\n", 3), (b"y\n", 0)]:
        assert is_alive(target.pid)
        os.write(keyboard, answer)
        assert run_jobtop("kill", target.pid, stdin=terminal).returncode == status
    assert not is_alive(target.pid)
    events = [json.loads(line)["event"] for line in audit.path().read_text().splitlines()]
    assert events == ["refused", "refused", "started", "done"]


def test_read_only_refuses_every_form(spawn):
    target = spawn.command("sleep", 120)
    for result in (
        run_jobtop("--read-only", "kill", target.pid, "--yes"),
        run_jobtop("kill", target.pid, "--dry-run", "--readonly"),
        run_jobtop("kill", "--orphans", "--yes", env={"JOBTOP_READ_ONLY": "1"}),
    ):
        assert (result.returncode, result.stdout, "read-only" in result.stderr) == (3, "", True)
    assert is_alive(target.pid)
    assert len(audit.path().read_text().splitlines()) == 3


def test_bad_input_is_one_line_and_kills_nothing(spawn):
    target = spawn.command("sleep", 120)
    for arguments, cause in [
        ([], "exactly one"),
        ([target.pid, "--orphans"], "exactly one"),
        ([f"{target.pid}@1.5"], "started at"),
        ([0], "no process"),
        ([target.pid, "--grace", "soon"], "soon"),
    ]:
        result = run_jobtop("kill", "--yes", *arguments)
        assert (result.returncode, result.stderr.count("\n"), cause in result.stderr) == (2, 1, True)
    assert is_alive(target.pid)


def test_yes_never_reaches_a_zombies_parent_or_jobtops_own_shell(spawn):
    tree = spawn("stubborn_tree", "zombie")
    wait_until(lambda: not is_alive(int(tree.ready)))
    result = run_jobtop("kill", tree.ready, "--yes")
    assert (result.returncode, f"jobtop kill {tree.pid}" in result.stderr) == (3, True)
    assert is_alive(tree.pid)
    shell = spawn.command("sh", "-c", '"$0" kill $$ --yes 2>&1; echo $?', JOBTOP)
    assert shell.stdout.read().endswith("is an ancestor of this jobtop; it will not be signalled\n3\n")


def test_a_job_is_ended_across_its_trees_and_an_unknown_one_lists_the_known(spawn):
    steps = [spawn("stubborn_tree", "plain", env={"SLURM_JOB_ID": "48213"}) for _ in range(2)]
    other = spawn("stubborn_tree", env={"SLURM_JOB_ID": "48214"})
    unknown = run_jobtop("kill", "--job", "7", "--yes")
    assert (unknown.returncode, "slurm:48213" in unknown.stderr) == (2, True)
    assert run_jobtop("kill", "--job", "system", "--yes").returncode == 3
    result = run_jobtop("kill", "--job", "48213", "--yes")
    assert (result.returncode, "scancel 48213" in result.stdout) == (0, True)
    assert not any(is_alive(pid) for step in steps for pid in (step.pid, *children_of(step)))
    assert is_alive(other.pid)


def test_orphans_are_the_callers_own_unless_told_otherwise(spawn, write_config):
    needs_other_users()
    write_config("[findings]\norphan_after = 0")
    healthy = spawn("stubborn_tree", "worker")
    aborted = spawn("stubborn_tree", "worker", "worker", "nobodys_worker", "nobodys_worker")
    own, theirs = children_of(aborted)[:2], children_of(aborted)[2:]
    aborted.kill()
    aborted.wait()

    def ended(*arguments):
        result = run_jobtop("kill", "--orphans", "--yes", "--json", *arguments)
        assert result.returncode == 0
        return json.loads(result.stdout)["ended"]

    assert ended() == own
    assert ended() == []
    assert run_jobtop("kill", "--orphans").stdout.endswith("--all-users takes the 2 of nobody.\n")
    assert ended("--all-users") == theirs
    assert run_jobtop("kill", "--orphans").stdout == "No orphans.\n"
    assert all(map(is_alive, [healthy.pid, *children_of(healthy)]))


def test_workers_that_still_have_time_to_end_are_left_but_not_called_no_orphans(spawn, write_config):
    write_config("[findings]\norphan_after = 600")
    aborted = spawn("stubborn_tree", "worker")
    aborted.kill()
    aborted.wait()
    assert run_jobtop("kill", "--orphans", "--yes").stdout.startswith(
        "No orphans yet.\nSome workers have lost"
    )
    assert all(map(is_alive, children_of(aborted)))


def test_several_pids_are_one_plan_and_one_bad_pid_spares_them_all(spawn):
    first, second = (spawn.command("sleep", 120).pid for _ in range(2))
    zombie = int(spawn("stubborn_tree", "zombie").ready)
    wait_until(lambda: not is_alive(zombie))
    for bad, status in [(f"{second}@1.5", 2), (zombie, 3)]:
        assert run_jobtop("kill", first, bad, "--yes").returncode == status
    assert is_alive(first)
    result = run_jobtop("kill", first, second, first, "--yes", "--json")
    assert sorted(json.loads(result.stdout)["ended"]) == [first, second]


@pytest.mark.component
def test_a_name_is_taken_only_while_one_job_has_it(spawn, tmp_path):
    runs = []
    for folder in (tmp_path / "a", tmp_path / "b"):
        folder.mkdir()
        (folder / "train.sh").write_text("echo; read x")
        runs.append(spawn.command("sh", "train.sh", cwd=folder))
        runs[-1].stdout.readline()
    for command in (["kill", "--yes"], ["check"]):
        result = run_jobtop(*command, "--job", "train.sh")
        assert result.returncode == 2
        assert all(f"tree:{run.pid} " in result.stderr for run in runs)
        assert f"in {tmp_path / 'b'})" in result.stderr
    assert all(is_alive(run.pid) for run in runs)
    runs[0].communicate("\n")
    result = run_jobtop("kill", "--job", "train.sh", "--yes", "--json")
    assert json.loads(result.stdout)["ended"] == [runs[1].pid]
