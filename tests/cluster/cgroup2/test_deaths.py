"""What needs the kernel's log, or counters that include the cgroups below them."""

import json

from tests.cluster.guest import sbatch, script, sh, until


def test_an_oom_kill_keeps_its_job_and_user_after_the_job_has_gone():
    number = sbatch("--mem=100M -o /dev/null", f"srun python3 {script('gone.py')} 6")
    until(lambda: not sh(f"squeue -h -j {number}", check=False).stdout, 600)
    result = sh(f"jobtop check --job {number} --json", check=False)
    [finding] = json.loads(result.stdout)["findings"]
    assert result.returncode == 1
    assert (finding["kind"], finding["job"], finding["user"]) == ("oom-killed", f"slurm:{number}", "alice")


def test_run_follows_a_step_that_is_oom_killed():
    command = f"jobtop run --record v2.jobtop -- srun python3 {script('step.py')} 3"
    number = sbatch("--mem=200M -o v2.out", command)
    until(lambda: not sh(f"squeue -h -j {number}", check=False).stdout, 600)
    report = json.loads(sh("jobtop report --json /home/alice/v2.jobtop").stdout)
    assert (report["cause"], report["limit"]) == ("oom-killed", 200 << 20), report["summary"]
