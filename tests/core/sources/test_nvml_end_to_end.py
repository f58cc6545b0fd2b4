"""What the installed command prints on the stand-in driver."""

import json
import time

import pytest

from tests.support.gpus import StandInDriver
from tests.support.processes import JOBTOP, run_jobtop, wait_until

G, M = 1 << 30, 1 << 20
NO_SUCH_PID = 5_000_000  # above the kernel's highest pid_max


@pytest.fixture
def driver(tmp_path, monkeypatch):
    return StandInDriver(tmp_path).install(monkeypatch)


@pytest.fixture
def pids(spawn):
    return [spawn.command("sleep", 600).pid for _ in range(2)]


@pytest.fixture
def watch(driver, spawn):
    """Starts `jobtop watch`, and gives a function that returns the first snapshot to meet a condition."""

    def watch(*options):
        lines = spawn.command(JOBTOP, "watch", "--json", "--interval", 0.2, *options).stdout
        return lambda condition: wait_until(
            lambda: condition(snapshot := json.loads(lines.readline())) and snapshot, seconds=90, every=0
        )

    return watch


def of(snapshot, pid):
    return next(process for process in snapshot["processes"] if process["pid"] == pid)


def unavailable(snapshot):
    return [finding["summary"] for finding in snapshot["findings"] if finding["kind"] == "gpu-unavailable"]


def used(snapshot):
    return [gpu["used"] for gpu in snapshot["gpus"]]


def snapshot_once():
    """One snapshot, retried if a busy machine made the driver's child start late."""

    def attempt():
        snapshot = json.loads(run_jobtop("snapshot", "--json").stdout)
        return "not answering" not in str(unavailable(snapshot)) and snapshot

    return wait_until(attempt, seconds=90)


def test_one_snapshot_has_the_gpus_their_limits_and_memory_summed_over_them(driver, pids):
    user, bystander = pids
    driver.set(
        "gpu 0 total=80G used=30G name=NVIDIA A100",
        "gpu 1 total=40G used=5G name=NVIDIA L40",
        f"proc 0 pid={user} bytes=30G",
        f"proc 1 pid={user} bytes=5G",
    )
    snapshot = snapshot_once()
    assert [(gpu["index"], gpu["used"], gpu["total"]) for gpu in snapshot["gpus"]] == [
        (0, 30 * G, 80 * G),
        (1, 5 * G, 40 * G),
    ]
    assert "A100" in snapshot["gpus"][0]["name"]
    limits = [(limit["used"], limit["limit"]) for limit in snapshot["limits"] if limit["kind"] == "gpu"]
    assert limits == [(30 * G, 80 * G), (5 * G, 40 * G)]
    assert (of(snapshot, user)["gpu_memory"], of(snapshot, bystander)["gpu_memory"]) == (35 * G, 0)
    assert not unavailable(snapshot)


def test_without_a_driver_there_is_no_gpu_and_no_alarm(driver, pids):
    driver.set("fault no-driver")
    snapshot = snapshot_once()
    assert (snapshot["gpus"], unavailable(snapshot), of(snapshot, pids[0])["gpu_memory"]) == ([], [], 0)


def test_a_mismatch_is_a_finding_and_makes_gpu_memory_unknown(driver, pids):
    driver.set("gpu 0", "fault mismatch")
    snapshot = snapshot_once()
    assert "mismatch" in unavailable(snapshot)[0]
    assert of(snapshot, pids[0])["gpu_memory"] is None


def test_a_size_that_the_driver_withholds_is_unknown_not_zero(driver, pids):
    driver.set("gpu 0 used=2G", f"proc 0 pid={pids[0]} bytes=na")
    snapshot = snapshot_once()
    assert [of(snapshot, pid)["gpu_memory"] for pid in pids] == [None, 0]


def test_memory_under_a_foreign_pid_goes_to_no_process(driver):
    driver.set("gpu 0 used=2G", f"proc 0 pid={NO_SUCH_PID} bytes=2G")
    snapshot = snapshot_once()
    assert used(snapshot) == [2 * G]
    assert not any(process["gpu_memory"] for process in snapshot["processes"])


def test_each_mig_instance_is_a_limit_and_unified_memory_is_none(driver):
    driver.set(
        "gpu 0 total=40G", "gpu 1 total=na name=NVIDIA GB10", "mig 0 gi=1 total=5G", "mig 0 gi=2 total=20G"
    )
    limits = [limit for limit in snapshot_once()["limits"] if limit["kind"] == "gpu"]
    assert [limit["limit"] for limit in limits] == [5 * G, 20 * G]
    assert limits[0]["name"] != limits[1]["name"]


@pytest.mark.parametrize(("fault", "live"), [("lost 0", 3 * G), ("hang gpu=0", 3 * G), ("hang", None)])
def test_a_fault_is_a_finding_while_it_lasts(driver, watch, fault, live):
    driver.set("gpu 0 used=1G", "gpu 1 used=2G")
    until = watch()
    until(lambda snapshot: used(snapshot) == [G, 2 * G] and not unavailable(snapshot))
    driver.set("gpu 0 used=1G", "gpu 1 used=3G", f"fault {fault}")
    until(lambda snapshot: used(snapshot) == [None, live] and unavailable(snapshot))
    driver.set("gpu 0 used=1G", "gpu 1 used=4G")
    until(lambda snapshot: used(snapshot) == [G, 4 * G] and not unavailable(snapshot))


def test_a_gpu_leak_is_forecast_and_laid_on_the_process_that_leaks(driver, watch, pids):
    leaker, steady = pids
    rate, started = 400 * M, time.monotonic()

    def leak():
        size = G + int(rate * (time.monotonic() - started))
        driver.set(
            f"gpu 0 total=80G used={size + 10 * G}",
            f"proc 0 pid={leaker} bytes={size}",
            f"proc 0 pid={steady} bytes=10G",
        )

    def forecast(snapshot):
        leak()
        return next(
            (limit for limit in snapshot["limits"] if limit["kind"] == "gpu" and limit["forecast"]), None
        )

    leak()
    snapshot = watch()(lambda snapshot: forecast(snapshot) and of(snapshot, leaker)["oom_seconds"])
    limit = forecast(snapshot)
    assert limit["forecast"]["seconds"] == pytest.approx((limit["limit"] - limit["used"]) / rate, rel=0.5)
    assert of(snapshot, leaker)["oom_seconds"] == pytest.approx(limit["forecast"]["seconds"])
    assert of(snapshot, steady)["oom_seconds"] is None
