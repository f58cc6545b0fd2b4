"""`jobtop usage` on real processes. tests/cluster has it under Slurm and in containers."""

import json
import os
import subprocess
import sys

import pytest
from msgspec.structs import replace

from jobtop.sources.linux.cgroup_cpu import CgroupCpu
from jobtop.sources.probes.scontrol import NodeShare, allocations
from jobtop.units import MIB
from jobtop.usage import JobUsage
from jobtop_tui.drawing.usage import usage_lines
from tests.support.gpus import StandInDriver
from tests.support.processes import run_jobtop

RECORD = """JobId=7 JobName=two words
   UserId=ana(1000) GroupId=ana(1000) MCS_label=N/A
   JOB_GRES=gpu:a100:3
     Nodes=n[1-2] CPU_IDs=0-3,8 Mem=1024 GRES=gpu:a100:1(IDX:0),gpu:1g.5gb:2(IDX:1,3)
     Nodes=n3 CPU_IDs=0 Mem=0 GRES=
   TresPerJob=gres/gpu:a100:3
"""


def usage(*options, **settings):
    return json.loads(run_jobtop("usage", "--json", *options, **settings).stdout)


@pytest.mark.isolated
@pytest.mark.component
def test_the_peak_outlasts_a_process_and_unused_gpus_count_as_idle(spawn, make_cgroup, tmp_path):
    folder = make_cgroup(parent=make_cgroup(parent=make_cgroup(), name="pbs_jobs.service"), name="jobid")
    cgroup = make_cgroup(200 * MIB, parent=folder, name="7.head")
    burst = [sys.executable, "-c", "b'x' * (80 << 20)"]
    subprocess.run(burst, preexec_fn=cgroup.enter, check=True)
    given = {"PBS_JOBID": "7.head", "NCPUS": "4", "CUDA_VISIBLE_DEVICES": "GPU-0000aaaa,GPU-0000bbbb"}
    job = spawn.command("sleep", 600, preexec_fn=cgroup.enter, env=os.environ | given)
    gpus = "gpu 0 total=80G used=2G util=60", f"proc 0 pid={job.pid} bytes=1G", "gpu 1 total=80G util=0"

    found = usage("--seconds", "0", env=StandInDriver(tmp_path, *gpus).env)

    first = found["jobs"][0]
    assert (first["id"], first["cpus"], first["memory_limit"]) == ("pbs:7.head", 4, 200 * MIB)
    assert first["memory"] < 10 * MIB < 80 * MIB < first["memory_peak"]
    assert (first["gpus"], first["gpu_percent"]) == (2, 30)
    assert [(user["cpus"], user["gpus"], user["gpu_percent"]) for user in found["users"]] == [(4, 2, 30)]


@pytest.mark.isolated
def test_a_job_without_a_cgroup_is_marked_and_an_unknown_one_is_an_error(spawn):
    spawn.command("sleep", 600, env=os.environ | {"LSB_JOBID": "9", "LSB_JOBNAME": "\x1b[2Jwipe"})
    text = run_jobtop("usage", "--job", "9").stdout
    assert "0.0+/-" in text
    assert "+ No cgroup keeps this figure" in text
    assert "\x1b" not in text
    assert run_jobtop("usage", "--job", "10").returncode == 2


def test_a_users_total_never_sets_an_unlimited_job_against_anothers_limit():
    pod = JobUsage("pod:a", "a", "ml", "", 9, None, 0, "cgroup", 200 * MIB, 50 * MIB, "cgroup", 0, None, None)
    unit = replace(pod, id="service:b", memory_limit=None, memory_peak=900 * MIB)
    lines = usage_lines([pod, pod, unit], 0, with_host=False, every_job=False)
    assert [line.split()[4] for line in lines if line.startswith("ml ")] == ["100M/400M", "900M/-"]


def test_slurm_says_what_each_node_gives(tmp_path, monkeypatch):
    (tmp_path / "scontrol").write_text(f"#!/bin/sh\necho '{RECORD}'\n")
    (tmp_path / "scontrol").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    shares = NodeShare("n[1-2]", 5, 1024 * MIB, 3), NodeShare("n3", 1, None, 0)
    assert allocations("7", 30) == {"7": ("two words", "ana", shares, "a100")}


@pytest.mark.parametrize(("quota", "cpus"), [("150000 100000", 1.5), ("max 100000", None)])
def test_cpu_time_and_quota_on_cgroup_v2(tmp_path, quota, cpus):
    files = {
        "proc/self/mountinfo": f"1 1 0:1 / {tmp_path}/cg rw - cgroup2 cgroup2 rw",
        "cg/job/cpu.stat": "usage_usec 2500000\nuser_usec 1\n",
        "cg/job/cpu.max": quota,
        "cg/job/cpuset.cpus": "0-3,8\n",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    cpu, paths = CgroupCpu(f"{tmp_path}/proc"), {"": "/job"}
    assert (cpu.seconds(paths), cpu.quota(paths), cpu.cpus(paths)) == (pytest.approx(2.5), cpus, 5)
