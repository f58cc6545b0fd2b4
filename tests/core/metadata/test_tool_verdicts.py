"""Verdicts for TAO, MLflow and Sacred, from files laid out as those tools write them."""

import pytest

from tests.support.metadata import (
    DAY,
    FAILED,
    HOUR,
    JOB,
    TRAINING,
    Tao,
    judged,
    mlflow_run,
    sacred_run,
    scan,
    verdict,
    write,
)

VERSIONS = pytest.mark.parametrize("version", ["5.0", "5.3", "5.5"])


@VERSIONS
def test_a_tao_job_whose_log_ends_in_failure_is_stale(tmp_path, version):
    Tao(tmp_path, version).logged(FAILED + "Error EOF\n")
    file = judged(tmp_path)
    assert (file.format, file.verdict) == ("tao", "stale")
    assert "Execution status: FAIL" in file.evidence[0]


@pytest.mark.parametrize(
    ("record_age", "log", "log_age", "expected"),
    [
        (0, TRAINING, 2 * HOUR, "live"),
        (0, FAILED, 2 * HOUR, "live"),  # resumed, and its pod has not started yet
        (20, FAILED, 0, "stale"),
        (20, "Execution status: PASS\n", 0, "live"),  # its results are being archived
        (2 * HOUR, "Execution status: PASS\n", 2 * HOUR, "stale"),
        (2 * HOUR, TRAINING, 0, "live"),
        (2 * HOUR, FAILED + TRAINING, 0, "live"),
        (2 * HOUR, TRAINING, 600, "unknown"),
        (2 * HOUR, TRAINING, 2 * HOUR, "stale"),
        (2 * HOUR, None, 0, "unknown"),
        (2 * DAY, None, 0, "stale"),
    ],
)
def test_a_tao_job_is_judged_by_its_record_and_its_log_together(tmp_path, record_age, log, log_age, expected):
    job = Tao(tmp_path, age=record_age)
    if log:
        job.logged(log, log_age)
    assert verdict(tmp_path) == expected


@pytest.mark.parametrize(
    ("status", "expected"), [("Done", "finished"), ("Paused", "finished"), ("Pending", "unknown")]
)
def test_only_a_running_tao_job_can_be_stale(tmp_path, status, expected):
    Tao(tmp_path, status=status).logged()
    assert verdict(tmp_path) == expected


@pytest.mark.parametrize(
    ("controller_age", "log", "log_age", "trial", "expected"),
    [
        (0, FAILED, HOUR, "running", "blocked"),
        (0, FAILED, HOUR, "failure", "live"),
        (0, TRAINING, HOUR, "running", "live"),
        (HOUR, FAILED, HOUR, "running", "stale"),
        (HOUR, TRAINING, 0, "running", "live"),
        (HOUR, TRAINING, HOUR, "running", "stale"),
    ],
)
def test_automl_is_judged_by_its_controller_and_its_current_trial(
    tmp_path, controller_age, log, log_age, trial, expected
):
    Tao(tmp_path, age=DAY).automl(controller_age, log, log_age, trial)
    assert verdict(tmp_path) == expected


@pytest.mark.parametrize(
    ("controller_age", "job_log", "log_age", "expected"),
    [
        (600, None, 0, "unknown"),
        (HOUR, None, 0, "stale"),
        (HOUR, TRAINING, 0, "live"),
        (600, FAILED, 600, "stale"),
    ],
)
def test_automl_with_no_trial_log_goes_by_its_other_logs(
    tmp_path, controller_age, job_log, log_age, expected
):
    job = Tao(tmp_path)
    write(job.folder / "controller.log", "Healthy at some time\n", controller_age)
    if job_log:
        job.logged(job_log, log_age)
    assert verdict(tmp_path) == expected


def test_a_log_that_cannot_be_read_is_not_a_silent_one(tmp_path):
    plain = Tao(tmp_path / "plain", age=2 * DAY).logged()
    automl = Tao(tmp_path / "automl").automl(2 * DAY, TRAINING, 0)
    for log in (plain.log, automl.folder / "experiment_1/log.txt"):
        log.unlink()
        log.symlink_to(write(tmp_path / "elsewhere.txt", TRAINING))
    assert [file.verdict for file in scan(tmp_path)] == ["unknown", "unknown"]


def test_a_trial_that_has_just_reported_its_failure_blocks_nothing(tmp_path):
    job = Tao(tmp_path).automl(0, FAILED, 0)
    write(job.folder / "experiment_1/status.json", '{"status": "FAILURE"}\n')
    assert verdict(tmp_path) == "live"


@pytest.mark.parametrize(
    ("version", "calls"),
    [
        ("5.0", [f"/user/ana/model/m1/job/{JOB}/cancel", f"/user/ana/model/m1/job/{JOB}/resume"]),
        ("5.3", [f"/users/ana/experiments/e1/jobs/{JOB}:{call}" for call in ("cancel", "resume")]),
        ("5.5", [f"/orgs/lab/experiments/e1/jobs/{JOB}:{call}" for call in ("pause", "resume", "cancel")]),
    ],
)
def test_a_blocked_job_comes_with_the_calls_of_its_version(tmp_path, version, calls):
    Tao(tmp_path, version).automl(0, FAILED, HOUR)
    assert [line.partition("POST /api/v1")[2] for line in judged(tmp_path).evidence[2:]] == calls


def test_taos_own_temporary_and_lock_files_are_not_jobs(tmp_path):
    job = Tao(tmp_path, "5.3").logged()
    write(job.record.with_name(f"{JOB}_tmp.json"), "")
    write(job.record.with_name(f"{JOB}_lock.lock"), "")
    assert judged(tmp_path).path == str(job.record)


def test_a_torn_index_never_makes_tao_5_5_pass_for_5_3(tmp_path):
    Tao(tmp_path, "5.5").logged().index.write_text('{"jobs": {')
    assert verdict(tmp_path) == "unreadable"


@pytest.mark.parametrize(
    ("status", "age", "expected"),
    [
        (1, 0, "live"),
        (1, HOUR, "unknown"),
        (1, 2 * DAY, "stale"),
        (2, 2 * DAY, "unknown"),
        (3, 2 * DAY, "finished"),
    ],
)
def test_an_mlflow_run_is_stale_only_after_a_day_of_silence(tmp_path, status, age, expected):
    mlflow_run(tmp_path, status, age)
    assert verdict(tmp_path) == expected


def test_the_silence_is_configurable(tmp_path, write_config):
    write_config('[metadata]\nsilence = "30m"')
    assert verdict(mlflow_run(tmp_path, age=HOUR)) == "stale"


def test_a_metric_with_a_slash_in_its_name_is_a_sign_of_life(tmp_path):
    write(mlflow_run(tmp_path).parent / "metrics/system/cpu", "1 2 3\n")
    assert verdict(tmp_path) == "live"


def test_a_project_with_a_meta_yaml_of_its_own_has_its_outputs_searched(tmp_path):
    write(tmp_path / "meta.yaml", "package: demo\n")
    mlflow_run(tmp_path / "outputs")
    assert verdict(tmp_path) == "stale"


def test_experiments_deleted_runs_and_conda_recipes_are_not_listed(tmp_path):
    mlflow_run(tmp_path, stage="deleted")
    mlflow_run(tmp_path / ".trash")
    write(tmp_path / "mlruns/0/meta.yaml", "artifact_location: /a\nexperiment_id: '0'\nname: Default\n")
    write(tmp_path / "recipe/meta.yaml", "{% set name = 'x' %}\npackage: {{ name }}\n")
    write(tmp_path / "other/run.json", {"status": "RUNNING"})
    assert scan(tmp_path) == []


@pytest.mark.parametrize(
    ("status", "age", "interval", "expected"),
    [
        ("RUNNING", 20, None, "live"),
        ("RUNNING", HOUR, None, "stale"),
        ("RUNNING", HOUR, "1800", "live"),
        ("RUNNING", HOUR, "0", "unknown"),
        ("QUEUED", HOUR, None, "unknown"),
        ("COMPLETED", HOUR, None, "finished"),
    ],
)
def test_a_sacred_run_is_judged_by_its_heartbeat(tmp_path, status, age, interval, expected):
    sacred_run(tmp_path, status, age, meta={"options": {"--beat-interval": interval}})
    assert verdict(tmp_path) == expected
