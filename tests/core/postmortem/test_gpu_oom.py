"""The verdict on a job that runs out of GPU memory: real processes, with a stand-in driver and PyTorch."""

import contextlib
import json
import sys

import pytest

from jobtop.analysis.analyser import Analyser
from jobtop.config import Config
from jobtop.postmortem.gpu_oom import gpu_oom_lines
from jobtop.recording.codec import Processes
from jobtop.recording.format import Origin
from jobtop.recording.writer import Writer
from jobtop.sample.gpu import GpuProcess, GpuReading, GpuSample, PythonExit
from jobtop.sample.probes import Traces
from jobtop.sample.tick import Exit, Sample
from jobtop.snapshot import GpuOom
from jobtop.units import GIB
from tests.support.cuda import stand_in_cuda
from tests.support.needs import needs_root
from tests.support.processes import JOBTOP, run_jobtop, wait_until
from tests.support.samples import HOST, Machine, process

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


def gpu_with(sizes):
    uses = tuple(GpuProcess(pid, int(size * GIB)) for pid, size in sizes.items())
    used = sum(use.memory for use in uses)
    return GpuReading((GpuSample(0, "GPU-0", "H100", used=used, total=80 * GIB, processes=uses),))


def ending_after(sizes, status=1 << 8, exits=None):
    machine, job = Machine(), process(10)
    for size in sizes:
        machine.tick(job, seconds=10, attached=job.id, gpus=gpu_with({10: size}))
    traces = Traces(
        python_exits=exits and tuple(PythonExit(pid, machine.clock - ago, cause) for pid, ago, cause in exits)
    )
    return machine.tick(attached=job.id, exit=Exit(job.id, status), traces=traces).ending


def test_with_no_hook_a_failure_on_a_gpu_that_has_just_filled_is_probably_an_oom():
    ending = ending_after(range(50, 80))
    assert ending.summary.endswith("probably because it ran out of memory on GPU0 (CUDA OOM)")
    assert ending.gpu_oom == GpuOom(False, "GPU0", 79 * GIB, 80 * GIB, 79 * GIB)


@pytest.mark.parametrize("status", [1 << 8, None])
def test_a_slow_leak_counts_by_its_forecast(status):
    assert ending_after([76 + step / 50 for step in range(190)], status).gpu_oom


def test_with_no_exit_status_an_end_as_the_gpu_fills_is_probably_an_oom():
    summary = ending_after(range(50, 80), None).summary
    assert summary.endswith("was told how, but it probably ran out of memory on GPU0 (CUDA OOM)")


@pytest.mark.parametrize(("full_for", "is_oom"), [(0, True), (30, False)])
def test_a_job_in_a_nodes_recording_gets_the_verdict_if_it_ends_as_its_gpu_fills(tmp_path, full_for, is_oom):
    job = process(10, cgroup="/slurm/uid_1000/job_7/step_0")
    others = process(20, name="notebook"), process(30, name="private", uid=2000)
    processes, analyser, file = Processes(), Analyser(Config()), tmp_path / "node.jobtop"
    with contextlib.closing(Writer(str(file), Origin())) as writer:
        for clock, size in enumerate([*range(40, 70), *[69] * full_for, 0, 0], int(Machine().clock)):
            gpus = gpu_with({20: 4, 30: 6} | ({10: size} if size else {}))
            whole = Sample(clock, clock, HOST, (job, *others) if size else others, gpus=gpus)
            sample = processes.follow(processes.step_to(whole))
            writer.add(sample, analyser.analyse(sample))
        writer.save(closing=True)
    report = json.loads(run_jobtop("report", file, "--job", 7, "--json").stdout)
    assert (report["cause"], report["gpu_oom"] is not None) == ("unknown", is_oom)
    for words in (
        "ended, probably because it ran out of memory on GPU0 (CUDA OOM). A recording of a node",
        "GPU0 peaked at 79G of 80G, of which the job held 69G.",
        "held by notebook 20 (4G), 1 process of other users (6G).",
    ):
        assert (words in report["summary"]) == is_oom


@pytest.mark.parametrize(
    ("sizes", "options"),
    [
        ([79] * 30, {"status": None}),
        ([79] * 30, {}),
        (range(10, 40), {}),
        (range(50, 80), {"status": 0}),
        (range(50, 80), {"status": 15}),
        (range(50, 80), {"status": 143 << 8}),
        (range(50, 80), {"exits": [(10, 0, "error")]}),
        ([20] * 30, {"exits": [(11, 200, "oom")]}),
    ],
    ids=[
        "no status",
        "long full",
        "not full",
        "succeeds",
        "SIGTERM",
        "a shell's",
        "another error",
        "an earlier child",
    ],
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
