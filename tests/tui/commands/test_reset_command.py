import json
import sys

import pytest

from tests.support import metadata
from tests.support.metadata import Tao, contents, mlflow_run, verdict, write
from tests.support.processes import JOBTOP, run_jobtop
from tests.support.terminal import Terminal

folder = metadata.folder


@pytest.mark.parametrize(
    ("flags", "status"), [(["--dry-run"], 0), ([], 3), (["--yes", "--force", "--read-only"], 3)]
)
def test_nothing_changes_without_consent_or_in_read_only_mode(tmp_path, flags, status):
    record = Tao(tmp_path).logged().record
    before = contents(tmp_path)
    result = run_jobtop("reset", record, *flags)
    assert (result.returncode, contents(tmp_path)) == (status, before)
    assert ('status: "Running" -> "Error"' in result.stdout) == ("--read-only" not in flags)


def test_reset_and_undo_report_in_json(tmp_path):
    record = Tao(tmp_path).logged().record
    original = record.read_bytes()
    done = json.loads(run_jobtop("reset", "--yes", "--json", record.name, cwd=record.parent).stdout)
    assert done.keys() == {"path", "outcome", "changes", "backups"}
    assert done["outcome"] == "reset"
    assert done["changes"][0]["values"][0] == {"key": "status", "old": '"Running"', "new": '"Error"'}
    assert [data for path, data in contents(tmp_path).items() if str(path) in done["backups"]] == [original]
    assert (
        json.loads(run_jobtop("reset", "--undo", "--yes", "--json", record).stdout)["outcome"] == "restored"
    )
    assert record.read_bytes() == original


def test_after_a_kill_the_jobs_own_file_is_offered_and_no_other(folder, spawn):
    script = write(folder / "train.py", "print(flush=True); input()")
    job = spawn.command(sys.executable, script, cwd=folder)
    job.stdout.readline()
    own, other = write(folder / "train.pid", f"{job.pid}\n"), mlflow_run(folder)
    with Terminal(JOBTOP, "kill", job.pid, size=(200, 40)) as terminal:
        terminal.wait_for(r"Kill 1 process\?")
        terminal.type("y\r")
        terminal.wait_for(r"train.pid\s+is moved aside\s+Reset it\?")
        terminal.type("y\r")
        assert terminal.wait_for_exit() == 0
    assert (own.exists(), verdict(other)) == (False, "stale")


def test_a_kill_with_yes_only_names_the_file(folder, spawn):
    job = spawn("status_writer", "train.pid", "pid", cwd=folder)
    assert f"jobtop reset {folder}/train.pid" in run_jobtop("kill", "--yes", job.pid).stderr
    assert (folder / "train.pid").exists()
