"""`gpu-fault`, and GPUs that are given or held in vain, on made-up samples."""

import pytest
from msgspec.structs import replace

from jobtop.sample.gpu import GpuProcess, GpuReading, GpuSample, Xid
from jobtop.units import GIB
from tests.support.samples import START, Machine, findings_of, process

SLURM = {"SLURM_JOB_ID": "7", "SLURMD_NODENAME": "node"}
JOB = process(10, tags=SLURM)


def gpu(index=0, pid=None, **fields):
    uses = (GpuProcess(pid, 9 * GIB),) if pid else ()
    figures = {
        "used": len(uses) * 9 * GIB,
        "total": 80 * GIB,
        "utilization": 90 * len(uses),
        "processes": uses,
    }
    return GpuSample(index, f"GPU-{index}abc", "H100", **figures | fields)


def watch(kind, gpus, *processes, ticks=3, seconds=5, **fields):
    """`gpus` may be a function of the tick."""
    machine = Machine()
    for tick in range(ticks):
        reading = GpuReading(tuple(gpus(tick) if callable(gpus) else gpus))
        snapshot = machine.tick(*processes, seconds=seconds, gpus=reading, **fields)
    return findings_of(snapshot, kind)


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"ecc_uncorrected": 2}, "has had 2 uncorrected ECC errors"),
        ({"xids": (Xid(74, START),)}, "reported Xid 74, an NVLink error"),
        ({"throttled": ("hardware", "power-brake")}, "has been throttled by the power brake for 65s"),
        (
            {"throttled": ("thermal",), "sm_clock": 700, "max_sm_clock": 1980},
            "has been throttled by heat for 65s",
        ),
    ],
)
def test_a_fault_names_only_the_jobs_on_that_gpu(fields, words):
    [finding] = watch("gpu-fault", [gpu(0, 20), gpu(1, 10, **fields)], JOB, process(20), ticks=14)
    assert finding.summary.startswith(f"GPU1 {words}")
    assert finding.summary.endswith("; it affects slurm:7")
    assert (finding.pids, finding.job) == ((10,), "slurm:7")


@pytest.mark.parametrize(
    "fields",
    [
        lambda _: {"ecc_corrected": 90, "ecc_uncorrected": 0},
        lambda _: {"xids": (Xid(13, START), Xid(31, START), Xid(43, START), Xid(63, START))},
        lambda _: {"xids": (Xid(48, START - 600),)},
        lambda _: {"throttled": ("power-cap",), "sm_clock": 700, "max_sm_clock": 1980},
        lambda _: {"throttled": ("thermal",), "sm_clock": 1800, "max_sm_clock": 1980},
        lambda tick: {"throttled": ("hardware",) if tick % 6 == 5 else ()},
    ],
    ids=["corrected", "an application's", "old", "power cap", "warm", "moments"],
)
def test_what_a_healthy_gpu_does_is_no_fault(fields):
    assert watch("gpu-fault", lambda tick: [gpu(0, 10, **fields(tick))], JOB, ticks=30) == []


def test_a_lost_gpu_names_the_job_that_was_on_it():
    lost = GpuSample(0, "GPU-0abc", "H100", fault="GPU is lost", lost=True, xids=(Xid(79, START),))
    [finding] = watch("gpu-fault", lambda tick: [lost if tick else gpu(0, 10)], JOB, ticks=30)
    assert (finding.summary, finding.pids) == ("GPU0 has fallen off the bus; it affects slurm:7", (10,))


def test_an_xid_is_not_laid_on_a_job_that_came_later():
    [finding] = watch("gpu-fault", lambda tick: [gpu(0, tick and 10, xids=(Xid(48, START),))], JOB)
    assert (finding.job, finding.pids) == (None, ())


@pytest.mark.parametrize(("code", "advice"), [(48, "Drain the node"), (121, "Look it up")])
def test_only_an_xid_whose_meaning_is_known_calls_for_a_drain(code, advice):
    [finding] = watch("gpu-fault", lambda _: [gpu(0, 10, xids=(Xid(code, START),))], JOB)
    assert finding.remedy.startswith(advice)


def idle(gpus, tags, minutes=32, **fields):
    found = watch("idle-gpu", gpus, process(10, tags=tags, **fields), process(20), ticks=minutes, seconds=60)
    return [finding.summary.rpartition(" for ")[0] for finding in found]


FOUR = [gpu(0), gpu(1), gpu(2, 10), gpu(3)]


@pytest.mark.parametrize(
    ("gpus", "tags", "words"),
    [
        (
            FOUR,
            SLURM | {"SLURM_JOB_GPUS": "2,3", "CUDA_VISIBLE_DEVICES": "0,1"},
            "2 GPUs, and has not used GPU3",
        ),
        ([gpu(0), gpu(1, 20)], SLURM | {"SLURM_JOB_GPUS": "0"}, "one GPU, and has not used GPU0"),
        ([gpu(0, 10), gpu(1)], SLURM | {"SLURM_JOB_GPUS": "6,7"}, "2 GPUs, and has not used GPU1"),
        (
            FOUR,
            {"PBS_JOBID": "7.head", "CUDA_VISIBLE_DEVICES": "GPU-2abc,GPU-0a"},
            "2 GPUs, and has not used GPU0",
        ),
        (FOUR, SLURM | {"CUDA_VISIBLE_DEVICES": "0,1"}, "2 GPUs, and has not used 1 of its 2 GPUs"),
        (FOUR, {"CUDA_VISIBLE_DEVICES": "2,3"}, "2 GPUs, and has not used GPU3"),
    ],
    ids=["one of two", "none", "jobtop in its cgroup", "UUIDs", "renumbered", "by hand"],
)
def test_a_gpu_that_was_given_and_is_not_used_is_found(gpus, tags, words):
    [summary] = idle(gpus, tags)
    assert summary.endswith(f"was given {words}")
    assert idle(gpus, tags, minutes=29) == []


@pytest.mark.parametrize(
    ("gpus", "tags"),
    [
        (lambda tick: [gpu(0, 10), gpu(1, 10 * (tick == 9))], SLURM | {"SLURM_JOB_GPUS": "0,1"}),
        ([gpu(0, 20), gpu(1)], SLURM | {"SLURM_JOB_GPUS": "0"}),
        ([gpu(0, utilization=None, processes=None)], SLURM | {"SLURM_JOB_GPUS": "0"}),
        ([gpu(0), gpu(1), gpu(2)], {"CUDA_VISIBLE_DEVICES": "0,1"}),
        (FOUR, {"CUDA_VISIBLE_DEVICES": "0,1,2,3"}),
        (FOUR, {"CUDA_VISIBLE_DEVICES": "2,-1,3"}),
        ([gpu(0)], {"CUDA_VISIBLE_DEVICES": "GPU-0abc"}),
    ],
    ids=["a burst", "its container works", "unknown", "no GPU job", "exported", "cut short", "a shell's"],
)
def test_nothing_is_said_without_proof_that_a_gpu_was_given_and_unused(gpus, tags):
    assert idle(gpus, tags) == []


def test_a_stopped_job_is_idle_though_its_kernel_spins():
    assert idle([gpu(0, 10, utilization=100)], {}, state="stopped") == [
        "train.py is stopped, and has held 9G of GPU0"
    ]


@pytest.mark.parametrize("sees_all", [True, False])
def test_a_dead_process_s_memory_is_found_only_where_every_process_is_in_sight(sees_all):
    dead = replace(gpu(0, 10, utilization=0), processes=(GpuProcess(None, 9 * GIB),))
    found = watch("idle-gpu", [dead], JOB, ticks=32, seconds=60, complete=sees_all)
    assert [finding.gpu_memory for finding in found] == [9 * GIB] * sees_all
