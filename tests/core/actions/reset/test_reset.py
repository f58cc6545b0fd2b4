import json
import os
import stat

import msgspec
import pytest

from jobtop.actions.reset import ResetPlan, atomic_file
from jobtop.errors import BadInputError, RefusedError
from tests.support.metadata import (
    DAY,
    FAILED,
    HOUR,
    JOB,
    NO_PID,
    TRAINING,
    Tao,
    apply,
    contents,
    judged,
    mlflow_run,
    plan_reset,
    reset,
    sacred_run,
    verdict,
    write,
)
from tests.support.needs import needs_root


@pytest.mark.parametrize(
    ("version", "action", "status"),
    [
        ("5.0", "train", "Error"),
        ("5.3", "train", "Error"),
        ("5.5", "train", "Paused"),
        ("5.5", "export", "Error"),
    ],
)
def test_a_tao_reset_changes_the_status_and_its_time_and_no_other_byte(tmp_path, version, action, status):
    job = Tao(tmp_path, version, action=action).logged()
    before = job.record.read_text()
    assert reset(job.record).verified
    now = json.loads(job.record.read_text())["last_modified"]
    assert now > "2025"
    assert job.record.read_text() == before.replace("Running", status).replace("2024-02-05T09:12:51", now)
    assert [name for name in os.listdir(job.record.parent) if name.endswith(".json")] == [f"{JOB}.json"]
    if version == "5.5":
        assert json.loads(job.index.read_text())["jobs"][JOB]["status"] == status


@pytest.mark.parametrize("index", [{"jobs": {JOB: {"status": "Running"}}}, {"user_id": "ana"}])
def test_tao_5_5_is_known_by_its_folders_where_its_index_falls_short(tmp_path, index):
    job = Tao(tmp_path, "5.5").logged()
    write(job.index, index)
    assert reset(job.record).verified
    assert json.loads(job.record.read_text())["status"] == "Paused"
    assert json.loads(job.index.read_text()) == json.loads(json.dumps(index).replace("Running", "Paused"))


def test_a_plan_shows_the_exact_change_and_makes_none(tmp_path):
    path = mlflow_run(tmp_path)
    before = contents(tmp_path)
    plan = plan_reset(path)
    end = int(path.stat().st_mtime * 1000)
    assert plan.lines() == [str(path), "  status: 1 -> 5", f"  end_time: null -> {end}"]
    assert contents(tmp_path) == before
    apply(msgspec.json.decode(msgspec.json.encode(plan), type=ResetPlan))
    expected = before[path].replace(b"status: 1", b"status: 5").replace(b"null", str(end).encode())
    assert path.read_bytes() == expected


def test_a_sacred_reset_writes_what_sacred_would(tmp_path):
    path = sacred_run(tmp_path)
    run = json.loads(path.read_text())
    reset(path)
    run |= {"status": "INTERRUPTED", "stop_time": run["heartbeat"]}
    assert path.read_text() == json.dumps(run, indent=2, sort_keys=True)


def test_owner_and_mode_stay_on_the_file_and_its_backup(tmp_path):
    needs_root()
    job = Tao(tmp_path, "5.3").logged()
    os.chown(job.record, 12345, 54321)
    job.record.chmod(0o640)
    for path in (*reset(job.record).backups, job.record):
        found = os.stat(path)
        assert (found.st_uid, found.st_gid, stat.S_IMODE(found.st_mode)) == (12345, 54321, 0o640)
    assert stat.S_IMODE(job.record.with_name(f"{JOB}_lock.lock").stat().st_mode) == 0o666


@pytest.mark.parametrize("age", [0, HOUR])
def test_live_and_unknown_need_force(tmp_path, age):
    path = mlflow_run(tmp_path, age=age)
    with pytest.raises(RefusedError, match="--force"):
        reset(path)
    reset(path, force=True)
    assert verdict(path) == "finished"


def test_force_resets_neither_a_blocked_nor_a_finished_job(tmp_path):
    with pytest.raises(RefusedError, match=r"/cancel.*/resume"):
        reset(Tao(tmp_path).automl(0, FAILED, HOUR).record, force=True)
    with pytest.raises(RefusedError, match="needs no reset"):
        reset(mlflow_run(tmp_path, status=3), force=True)


def test_a_held_flock_is_never_deleted(folder, spawn):
    path = write(folder / "a.lock", "")
    plan = plan_reset(path, force=True)
    spawn("status_writer", path, "flock")
    with pytest.raises(RefusedError, match="holds a lock"):
        apply(plan)
    with pytest.raises(RefusedError, match="holds a lock"), atomic_file.transaction(str(path)) as stack:
        atomic_file.HeldFile(stack, str(path))  # the last guard, for a holder that /proc/locks does not show
    assert path.exists()


def test_a_reset_waits_for_taos_lock_and_gives_up(tmp_path, spawn, monkeypatch):
    monkeypatch.setattr(atomic_file, "LOCK_WAIT", 0.1)
    job = Tao(tmp_path, "5.5").logged()
    before = contents(tmp_path)
    spawn("status_writer", job.owner / "metadata_lock.lock", "flock")
    with pytest.raises(RefusedError, match="another process holds"):
        reset(job.record)
    assert contents(tmp_path) == before


def test_a_job_that_revives_after_the_plan_is_left_alone(tmp_path):
    job = Tao(tmp_path).logged()
    plan = plan_reset(job.record)
    job.logged(TRAINING, age=0)
    with pytest.raises(RefusedError, match="is live"):
        apply(plan)


def test_a_file_that_changes_after_the_plan_is_left_alone(tmp_path):
    path = sacred_run(tmp_path)
    plan = plan_reset(path)
    newer = write(path, path.read_text().replace("node17", "node18")).read_text()
    with pytest.raises(RefusedError, match="has changed"):
        apply(plan)
    assert path.read_text() == newer


def test_two_jobs_of_one_experiment_can_be_planned_together(tmp_path):
    jobs = [Tao(tmp_path, "5.5", job=name).logged() for name in ("one", "two")]
    before = contents(tmp_path)
    for plan in [plan_reset(job.record) for job in jobs]:
        apply(plan)
    assert "Running" not in jobs[0].index.read_text()
    with pytest.raises(RefusedError, match="written since"):
        reset(jobs[0].record, undo=True)
    for job in reversed(jobs):
        reset(job.record, undo=True)
    assert contents(tmp_path) == before


def test_a_link_stays_a_link(tmp_path):
    target = sacred_run(tmp_path / "v2")
    (tmp_path / "run.json").symlink_to("v2/run.json")
    reset(tmp_path / "run.json")
    assert (tmp_path / "run.json").is_symlink()
    assert verdict(target) == "finished"
    reset(tmp_path / "run.json", undo=True)
    assert verdict(target) == "stale"


def test_no_link_is_followed_out_of_the_folder(tmp_path):
    target = sacred_run(tmp_path / "private")
    (tmp_path / "job").mkdir()
    (tmp_path / "job/run.json").symlink_to(target)
    assert judged(tmp_path / "job").evidence == ("it is a link that leads out of its folder",)
    with pytest.raises(RefusedError, match="leads out"):
        reset(tmp_path / "job/run.json", force=True)


def test_a_folder_that_becomes_a_link_after_the_plan_is_not_followed(tmp_path):
    plan = plan_reset(sacred_run(tmp_path / "job"))
    (tmp_path / "job").rename(tmp_path / "private")
    (tmp_path / "job").symlink_to("private")
    with pytest.raises(RefusedError, match="leads out"):
        apply(plan)


def test_a_link_in_place_of_taos_lock_creates_nothing(tmp_path):
    job = Tao(tmp_path, "5.3").logged()
    job.record.with_name(f"{JOB}_lock.lock").symlink_to(tmp_path / "elsewhere")
    with pytest.raises(RefusedError):
        reset(job.record)
    assert not (tmp_path / "elsewhere").exists()


def test_undo_brings_back_the_bytes_and_the_verdict(tmp_path):
    path = mlflow_run(tmp_path)
    before = contents(tmp_path)
    reset(path)
    assert reset(path, undo=True).verified
    assert (contents(tmp_path), verdict(path)) == (before, "stale")
    with pytest.raises(BadInputError, match="no reset to undo"):
        reset(path, undo=True)


def test_undo_refuses_once_the_tool_has_written(folder):
    for path in (mlflow_run(folder), write(folder / "a.pid", f"{NO_PID}\n", DAY)):
        reset(path)
        plan = plan_reset(path, undo=True)
        path.write_text("1")
        with pytest.raises(RefusedError, match="written since"):
            apply(plan)
        assert path.read_text() == "1"


def test_backups_keep_the_names_that_released_versions_gave_them(tmp_path):
    write(tmp_path / "run.json", "abc")
    write(tmp_path / ".run.json.jobtop-ba7816bf8f01cfea.bak", "first")
    write(tmp_path / ".a.pid.jobtop-removed.bak", "second")
    for name in ("run.json", "a.pid"):
        reset(tmp_path / name, undo=True)
    assert contents(tmp_path) == {tmp_path / "run.json": b"first", tmp_path / "a.pid": b"second"}
