"""`jobtop usage`, and work outside any allocation, on a Slurm with cgroups."""

import json

from tests.cluster.guest import APP, sbatch, script, sh, until

MIB = 1 << 20
BURST = """
import time
held = b"x" * (120 << 20)
while time.process_time() < 1:
    pass
"""


def test_usage_covers_steps_that_have_ended_and_puts_waste_first():
    burst = script("usage_burst.py", BURST)
    modest = sbatch("--mem=40M -J usage-modest", "exec sleep 304", "bob")
    greedy = sbatch("--mem=300M -c3 --gres=gpu:1 -J usage-greedy", f"srun python3 {burst}; exec sleep 304")
    until(lambda: len(sh("pgrep -f '^sleep 304$'", check=False).stdout.split()) == 2)

    for user in ("alice", "bob"):
        jobs = json.loads(sh("jobtop usage --json", user).stdout)["jobs"]
        first, second = (job for job in jobs if job["id"] in {f"slurm:{greedy}", f"slurm:{modest}"})
        assert (first["user"], first["cpus"], first["memory_limit"], first["gpus"]) == (
            "alice",
            3,
            300 * MIB,
            1,
        )
        assert (second["user"], second["cpus"], second["gpus"]) == ("bob", 1, 0)
        assert first["memory"] < 20 * MIB < 120 * MIB < first["memory_peak"]
        assert 0.9 < first["cpus_used"] * first["seconds"] < 3
        assert (first["cpu_source"], first["peak_source"]) == ("cgroup", "cgroup")
    assert "/300M  ? of 1" in sh(f"jobtop --host localhost usage --job {greedy}").stdout
    sh(f"scancel {greedy} {modest}")


def test_only_a_users_program_outside_every_allocation_is_unallocated():
    stray = script("unallocated.py", "import time; time.sleep(300)")
    job = sbatch("--mem=50M", f"setsid env -i python3 {stray} & sleep 300")
    start = f"nohup python3 {stray} >/dev/null 2>&1 & echo $!"
    outside, roots = int(sh(start, "alice").stdout), int(sh(start).stdout)
    sh(f"systemd-run --unit unallocated-service --uid bob python3 {stray}")
    until(lambda: len(sh(f"pgrep -f '^(/usr/bin/)?python3 {stray}'").stdout.split()) == 4)
    ours = set(map(int, sh(f"pgrep -f '^(/usr/bin/)?python3 {stray}'").stdout.split()))
    settings = APP / "unallocated/jobtop/config.toml"
    sh(f"mkdir -p {settings.parent}; cat >{settings}", stdin='[findings]\nunallocated_after = "0s"\n')

    found = json.loads(sh(f"XDG_CONFIG_HOME={settings.parents[1]} jobtop snapshot --json").stdout)["findings"]

    assert {pid for f in found if f["kind"] == "unallocated" for pid in f["pids"]} & ours == {outside}
    sh(f"kill {outside} {roots}; systemctl stop unallocated-service; scancel {job}")
