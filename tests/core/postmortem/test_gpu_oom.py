"""The verdict on a job that runs out of GPU memory: real processes, with a stand-in driver and PyTorch."""

import json
import sys

import pytest

from jobtop.postmortem.gpu_oom import gpu_oom_lines
from jobtop.sample import Exit, GpuProcess, GpuReading, GpuSample, PythonExit, Traces
from jobtop.snapshot import GpuOom
from jobtop.units import GIB
from tests.support.cuda import stand_in_cuda
from tests.support.needs import needs_root
from tests.support.processes import JOBTOP, run_jobtop, wait_until
from tests.support.samples import Machine, process

START = "import sys, torch\ndef take(size): return torch.empty(size << 30, torch.uint8, 'cuda')\n"
CATCHES = "try: take(99)\nexcept RuntimeError: pass\n"


def test_the_log_and_the_report_name_the_gpu_its_peak_and_its_other_holders(tmp_path, spawn):
    needs_root()
    own, foreign = spawn.command("sleep", 600), spawn.command("tail", "-f", "/dev/null", user=65534)
    file, code = tmp_path / "job.jobtop", f"{START}kept = take(40); input(); take(20)"
    with stand_in_cuda(tmp_path, 80 * GIB, [(own.pid, 10 * GIB), (foreign.pid, 20 * GIB)]) as env:
        job = spawn.command(
            JOBTOP,
            "run",
            "--interval",
            0.1,
            "--record",
            file,
            "--",
            sys.executable,
            "-c",
            code,
            env=env,
            stderr=-1,
        )
        wait_until(lambda: "peak 70.3G" in run_jobtop("report", file).stdout, every=1)
        log = job.communicate("\n")[1]
    report = json.loads(run_jobtop("report", file, "--json").stdout)
    for text in log, report["summary"]:
        assert "exited with code 1, after it ran out of memory on GPU0 (CUDA OOM)." in text
        assert "GPU0 peaked at 70.3G of 80G, of which the job held 40.3G." in text
        assert f"held by sleep {own.pid} (10G), 1 process of other users (20G)." in text
        assert "PyTorch asked for 20G more, with 40G in tensors" in text
    assert (report["cause"], report["gpu_oom"]["proven"], job.returncode) == ("exited", True, 1)
    assert [(it.get("pid"), it.get("name")) for it in report["gpu_oom"]["neighbours"]] == [
        (None, None),
        (own.pid, "sleep"),
    ]


@pytest.mark.component
@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("take(99)", "after it ran out of memory"),
        (
            "try: take(99)\nexcept RuntimeError as e: raise ValueError('no') from e",
            "after it ran out of memory",
        ),
        (
            "raise Exception('Process 0 failed:\\nRuntimeError: CUDA error: out of memory')",
            "after it ran out of memory",
        ),
        (f"{CATCHES}sys.exit(1)", "probably because it ran out of memory"),
        (f"{CATCHES}kept = take(79); import time; time.sleep(1); raise KeyError(1)", None),
        ("raise ValueError('lower it, to avoid CUDA out of memory')", None),
        (CATCHES, None),
    ],
    ids=["at once", "wrapped", "a worker's", "caught", "another error", "only words", "recovers"],
)
def test_only_an_oom_that_ended_the_job_is_its_verdict(tmp_path, code, words):
    with stand_in_cuda(tmp_path, 80 * GIB) as env:
        log = run_jobtop("run", "--interval", 0.1, "--", sys.executable, "-c", START + code, env=env).stderr
    verdict = log[log.index("jobtop:") :]
    assert words in verdict if words else "GPU" not in verdict


def ending_after(sizes, status=1 << 8, exits=None):
    machine, job = Machine(), process(10)
    for size in sizes:
        gpu = GpuSample(
            0, "GPU-0", "H100", used=size * GIB, total=80 * GIB, processes=(GpuProcess(10, size * GIB),)
        )
        machine.tick(job, seconds=10, attached=job.id, gpus=GpuReading((gpu,)))
    traces = Traces(
        python_exits=exits and tuple(PythonExit(pid, machine.clock - ago, cause) for pid, ago, cause in exits)
    )
    return machine.tick(attached=job.id, exit=Exit(job.id, status), traces=traces).ending


def test_with_no_hook_a_failure_on_a_gpu_that_has_just_filled_is_probably_an_oom():
    ending = ending_after(range(50, 80))
    assert ending.summary.endswith("probably because it ran out of memory on GPU0 (CUDA OOM)")
    assert ending.gpu_oom == GpuOom(False, "GPU0", 79 * GIB, 80 * GIB, 79 * GIB)


@pytest.mark.parametrize(
    ("sizes", "options"),
    [
        ([79] * 30, {}),
        (range(10, 40), {}),
        (range(50, 80), {"status": 0}),
        (range(50, 80), {"status": 15}),
        (range(50, 80), {"status": 143 << 8}),
        (range(50, 80), {"exits": [(10, 0, "error")]}),
        ([20] * 30, {"exits": [(11, 200, "oom")]}),
    ],
    ids=["long full", "not full", "succeeds", "SIGTERM", "a shell's", "another error", "an earlier child"],
)
def test_any_other_end_gets_no_such_verdict(sizes, options):
    assert ending_after(sizes, **options).gpu_oom is None


def test_in_a_container_a_full_gpu_that_may_be_anothers_is_not_blamed():
    machine, job = Machine(), process(10, start_time=Machine().clock)
    gpu = GpuSample(0, "GPU-0", "H100", used=79, total=80, processes=(GpuProcess(None, 79),))
    machine.tick(job, attached=job.id, contained=True, gpus=GpuReading((gpu,)))
    assert machine.tick(attached=job.id, contained=True, exit=Exit(job.id, 1 << 8)).ending.gpu_oom is None


def test_a_launchers_own_error_does_not_hide_its_ranks_oom():
    ending = ending_after([20], exits=[(11, 9, "oom"), (10, 0, "error")])
    assert ending.summary.endswith("after pid 11 ran out of memory on GPU0 (CUDA OOM)")


def test_a_request_that_the_cache_could_have_held_is_put_down_to_fragmentation():
    def advises(cached):
        return "expandable_segments" in " ".join(
            gpu_oom_lines(GpuOom(True, requested=2, allocated=9, cached=cached))
        )

    assert (advises(3), advises(1)) == (True, False)
