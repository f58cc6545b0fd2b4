"""A Slurm job's limits: one for memory however its cgroups nest, and its time."""

import re
from pathlib import Path

from tests.cluster.guest import sbatch, script, sh, snapshot, until


def test_a_job_has_one_limit_and_one_warning_for_each_threshold():
    command = f"srun jobtop run -- python3 {script('nested.py')} 8"
    number = sbatch("--mem=200M --time=10 -o nested.out", command)

    def timed():
        seen = snapshot()
        jobs = [job for job in seen["jobs"] if job["id"] == f"slurm:{number}" and job["end_time"]]
        return (
            jobs and any("nested.py" in " ".join(p["command"]) for p in seen["processes"]) and (seen, jobs[0])
        )

    seen, job = until(timed)
    rows = [(it["job"], it["limit"]) for it in seen["limits"] if f"/job_{number}/" in f"{it['name']}/"]
    assert rows == [(job["id"], 200 << 20)]
    assert (400 < job["end_time"] - seen["time"] <= 600, job["first_limit"]) == (True, "time")
    assert f"/job_{number}/" not in str([f"{it['name']}/" for it in snapshot("-u bob")["limits"]])
    until(lambda: not sh(f"squeue -h -j {number}", check=False).stdout)
    log = Path("/home/alice/nested.out").read_text()
    shares = re.findall(r"near its limit: \S+ \((\d+)%\)", log)
    assert 1 <= len(shares) == len(set(shares)) <= 4, log
    assert log.count("reaches its 200M limit") <= 1, log


def test_a_step_with_a_tighter_limit_is_seen():
    number = sbatch("--mem=200M", "srun --mem=100M sleep 600")

    def sizes():
        rows = snapshot()["limits"]
        return sorted(
            it["limit"] >> 20 for it in rows if it["job"] == f"slurm:{number}" and it["kind"] == "cgroup"
        )

    try:
        until(lambda: sizes() == [100, 200])
    finally:
        sh(f"scancel {number}")
