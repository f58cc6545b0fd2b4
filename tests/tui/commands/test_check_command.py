import json

import psutil
import pytest

from tests.support.processes import run_jobtop, wait_until


@pytest.fixture
def parent(spawn, write_config):
    """A job with one zombie."""
    write_config("[findings]\nzombie_after = 0")
    parent = spawn("scenes", "never_reaps", 1, "exit")
    wait_until(lambda: psutil.Process(parent.pid).children()[0].status() == psutil.STATUS_ZOMBIE)
    return parent


def test_a_finding_is_printed_with_its_evidence_and_fails_the_check(parent):
    result = run_jobtop("check", "--attach", parent.pid, "--kind", "zombies")

    assert result.returncode == 1
    assert result.stdout.startswith(f"zombies: scenes.py {parent.pid} has not reaped 1 zombie\n")
    assert "exited with status 0" in result.stdout
    assert f" of {psutil.Process().username()}, pids " in result.stdout


def test_a_parent_that_reaps_after_a_moment_passes(spawn):
    poller = spawn("scenes", "reaps", 1.5)

    assert run_jobtop("check", "--attach", poller.pid, "--kind", "zombies").returncode == 0


def test_other_kinds_do_not_count_and_rules_that_need_longer_are_named(parent):
    result = run_jobtop("check", "--attach", parent.pid, "--kind", "stuck", "--kind", "orphans")

    assert result.returncode == 0
    assert result.stdout.startswith("No findings.\nToo little history for: stuck.")


@pytest.mark.isolated
def test_a_job_is_checked_by_itself_and_an_unknown_one_lists_the_known(parent, spawn):
    healthy = spawn("scenes", "finish", "live")

    assert run_jobtop("check", "--job", f"tree:{healthy.pid}").returncode == 0
    result = run_jobtop("check", "--job", f"tree:{parent.pid}", "--json")
    assert (result.returncode, [f["kind"] for f in json.loads(result.stdout)["findings"]]) == (1, ["zombies"])
    unknown = run_jobtop("check", "--job", "slurm:0")
    assert (unknown.returncode, unknown.stderr.count("\n")) == (2, 1)
    assert f"tree:{healthy.pid}" in unknown.stderr


def test_an_unknown_kind_is_bad_usage():
    result = run_jobtop("check", "--kind", "zombie")

    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert "zombies" in result.stderr
