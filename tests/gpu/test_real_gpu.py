"""jobtop on a real GPU, against nvidia-smi and PyTorch's own figures: `pytest -m gpu`."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from jobtop.units import GIB, MIB
from tests.support.namespaces import unshare_command
from tests.support.nvidia_smi import figures_of, processes_on, query
from tests.support.processes import JOBTOP, is_alive, run_jobtop, wait_until

pytestmark = [pytest.mark.gpu, pytest.mark.timeout(300)]

ROOT = Path(__file__).parents[2]
REPLIES = Path(os.environ.get("JOBTOP_TEST_REPLIES", ROOT / "tests/nvml_replies"))
RESERVE = GIB  # the driver's own, which jobtop counts as used and nvidia-smi does not


def row(snapshot, table, **key):
    return next((it for it in snapshot[table] if key.items() <= it.items()), {})


def size_in_smi(gpu, pid):
    try:
        return wait_until(lambda: processes_on(gpu).get(pid), seconds=10, every=0.5)
    except AssertionError:
        pytest.skip("needs a driver that gives this container's pids, or --pid=host")


def test_a_gpus_memory_and_utilisation_are_those_of_nvidia_smi(gpu, start, watch):
    job = start("works")

    def agrees(snapshot):
        ours, (total, used, percent) = row(snapshot, "gpus", uuid=gpu), figures_of(gpu)
        if not ours.get("total"):
            return False
        assert ours["total"] == pytest.approx(total, abs=2 * MIB)
        is_busy = min(ours["utilization"], percent) >= 50 and abs(ours["utilization"] - percent) <= 15
        return is_busy and -2 * MIB <= ours["used"] - used <= RESERVE and ours["used"] >= job.reserved

    watch().until(agrees)  # the two read at different moments, and others' use may change meanwhile


def test_a_processs_figures_are_those_of_nvidia_smi_and_pytorch(gpu, start, watch):
    job = start("works")
    assert size_in_smi(gpu, job.job)

    def agrees(snapshot):
        ours = row(snapshot, "processes", pid=job.job)
        same_size = abs((ours["gpu_memory"] or 0) - size_in_smi(gpu, job.job)) <= 2 * MIB
        return same_size and ours["gpu_percent"] and ours["gpu_allocated"] and (snapshot, ours)

    snapshot, ours = watch().until(agrees)
    assert (ours["gpu_allocated"], ours["gpu_reserved"]) == (job.allocated, job.reserved)
    assert ours["gpu_memory"] >= job.reserved
    assert ours["gpus"] == [row(snapshot, "gpus", uuid=gpu)["index"]]


def test_in_a_container_memory_goes_to_its_process_or_to_none(gpu, start):
    if not unshare_command():
        pytest.skip("needs a PID namespace")
    script = '"$@" & read _; exec "$0" snapshot --json --seconds 5'
    job = start("works", prefix=(*unshare_command(), "sh", "-c", script, JOBTOP))
    snapshot = json.loads(job.communicate("\n")[0])
    sizes = {process["pid"]: process["gpu_memory"] for process in snapshot["processes"]}
    own = sizes.pop(job.job)
    assert own is None or job.reserved <= own <= job.reserved + 2 * GIB
    assert not any(sizes.values())
    assert row(snapshot, "gpus", uuid=gpu)["used"] >= job.reserved


def test_a_leak_ends_when_it_was_forecast_to_and_gets_its_verdict(gpu, whole_gpu, start, watch):
    job = start("fills", stderr=subprocess.PIPE)
    forecasts = []

    def has_ended(snapshot):
        label = f"GPU{row(snapshot, 'gpus', uuid=gpu).get('index')}"
        if forecast := row(snapshot, "limits", name=label).get("forecast"):
            forecasts.append((snapshot["clock"], forecast["seconds"]))
        return snapshot["ending"] and (snapshot["clock"], label)

    death, label = watch("--attach", job.job).until(has_ended)
    assert forecasts, "there was no forecast"
    clock, seconds = forecasts[len(forecasts) // 2]
    print(f"{death - clock:.0f} s before the death, the forecast was {seconds:.0f} s")
    assert seconds == pytest.approx(death - clock, rel=0.25, abs=5)  # a process takes seconds to leave CUDA
    assert f"after it ran out of memory on {label} (CUDA OOM)" in job.communicate()[1]


def test_an_orphan_that_holds_the_gpu_is_found_and_its_memory_comes_back(gpu, start, watch, write_config):
    write_config("[findings]\norphan_after = 2\n")
    parent = start("forks", prefix=())
    workers = sorted(child.pid for child in psutil.Process(parent.pid).children())
    alone = len(processes_on(gpu)) <= 1
    parent.kill()
    parent.wait()
    watch().until(lambda snapshot: row(snapshot, "findings", kind="orphans", pids=workers))
    held = figures_of(gpu)[1]
    assert run_jobtop("kill", *workers, "--yes").returncode == 0
    assert not any(map(is_alive, workers))
    wait_until(lambda: parent.pid not in processes_on(gpu), every=0.5)
    if alone:
        wait_until(lambda: held - figures_of(gpu)[1] >= parent.reserved, every=0.5)


def test_gc_returns_pytorchs_cache(gpu, start):
    job = start("caches")
    before = size_in_smi(gpu, job.job)
    result = run_jobtop("gc", job.job, "--cuda", "--json")
    assert "PyTorch released 512M" in json.loads(result.stdout)["reason"]
    wait_until(lambda: before - size_in_smi(gpu, job.job) >= 500 * MIB, every=0.5)


def test_why_names_a_leaking_list_of_cuda_tensors(start):
    result = run_jobtop("why", start("leaks").job, "--yes", "--json")
    holder = json.loads(result.stdout)["memory"][0]["holders"][0]
    assert "kept" in holder["name"]
    assert holder["gpu_growth"] == pytest.approx(20 * MIB, rel=0.3)


def test_jobtop_makes_no_cuda_context(gpu, start, watch):
    job, viewer = start("works"), watch()
    size_in_smi(gpu, job.job)
    viewer.until(lambda snapshot: row(snapshot, "processes", pid=job.job)["gpu_allocated"])
    ours = {
        p.pid for top in (job, viewer) for p in (psutil.Process(top.pid), *psutil.Process(top.pid).children())
    }
    assert ours & {int(pid) for (pid,) in query("compute-apps", "pid")} == {job.job}


def test_the_drivers_replies_are_kept_as_a_fixture(gpu, start):
    start("works")
    name = next("-".join(rest) for uuid, *rest in query("gpu", "uuid,name,driver_version") if uuid == gpu)
    file = REPLIES / f"{re.sub(r'[^a-z0-9.]+', '-', name.lower())}.json"
    subprocess.run([sys.executable, "-m", "tests.support.nvml_replies", "record", file], cwd=ROOT, check=True)
    assert json.loads(file.read_text())["gpus"]
