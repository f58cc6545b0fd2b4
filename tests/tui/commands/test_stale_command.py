import json
import os

import pytest

from tests.support.metadata import FAILED, HOUR, Tao, mlflow_run, sacred_run, write
from tests.support.processes import run_jobtop


def test_stale_lists_the_most_urgent_first_and_exits_1(tmp_path):
    done, record = mlflow_run(tmp_path, status=3), Tao(tmp_path).logged().record
    result = run_jobtop("stale", "--json", ".", record, cwd=tmp_path)
    first, second = json.loads(result.stdout)["files"]
    assert result.returncode == 1
    assert (first["path"], first["format"], first["verdict"]) == (str(record), "tao", "stale")
    assert second == {
        "path": str(done),
        "format": "mlflow",
        "verdict": "finished",
        "evidence": ["its status is FINISHED"],
    }


def test_a_blocked_job_exits_1_and_raises_the_finding(tmp_path):
    Tao(tmp_path).automl(0, FAILED, HOUR)
    result = run_jobtop("stale", tmp_path)
    assert result.returncode == 1
    assert "POST /api/v1/" in result.stdout
    sacred_run(tmp_path)
    snapshot = run_jobtop("snapshot", "--json", "--attach", os.getpid(), "--metadata", tmp_path)
    findings = [
        finding for finding in json.loads(snapshot.stdout)["findings"] if finding["kind"] == "stale-metadata"
    ]
    assert [finding["action"] for finding in findings] == [None, "reset"]
    assert "is blocked" in findings[0]["summary"]


def test_live_and_unreadable_files_exit_0_and_cannot_act_on_the_terminal(tmp_path):
    sacred_run(tmp_path / "\x1b]0;title\x07", age=0, host={"hostname": "\x1b[2J"})
    write(tmp_path / "run.json", "", HOUR)
    result = run_jobtop("stale", tmp_path)
    assert result.returncode == 0
    assert "1 unreadable, 1 live" in result.stdout
    assert "\x1b" not in result.stdout


def test_a_linked_store_is_not_passed_over_in_silence(tmp_path):
    mlflow_run(tmp_path / "scratch")
    (tmp_path / "project").mkdir()
    (tmp_path / "project/mlruns").symlink_to("../scratch/mlruns")
    assert f"such as {tmp_path}/project/mlruns;" in run_jobtop("stale", tmp_path / "project").stderr
    assert run_jobtop("stale", tmp_path).stderr == ""


@pytest.mark.parametrize("command", ["stale", "reset"])
@pytest.mark.parametrize(
    ("name", "cause"),
    [("missing", "no such file"), ("notes.txt", "not a metadata file"), ("run.json", "empty")],
)
def test_a_bad_path_gets_one_line_and_exit_2(tmp_path, command, name, cause):
    write(tmp_path / "notes.txt", "hello")
    write(tmp_path / "run.json", "", HOUR)
    result = run_jobtop(command, tmp_path / name)
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert cause in result.stderr
