"""The tasks of an array go by the ids that squeue shows, and Slurm's own processes are spared."""

import json
import re

from tests.cluster.guest import APP, sbatch, script, sh, snapshot, until


def running(command, count):
    until(lambda: len(sh(f"pgrep -f '^{command}$'", check=False).stdout.split()) == count)


def ids(name, user=None):
    return sorted(job["id"] for job in snapshot(user=user)["jobs"] if job["name"] == name)


def test_a_task_of_an_array_is_named_advised_and_killed_alone():
    array = sbatch("--mem=50M --array=1-3 -J ids-sweep", "exec sleep 301")
    running("sleep 301", 3)
    tasks = [f"slurm:{array}_{task}" for task in (1, 2, 3)]
    assert ids("ids-sweep") == tasks
    assert set(tasks) <= {job["id"] for job in snapshot(user="bob")["jobs"]}  # who cannot read their tags

    plan = sh(f"jobtop kill --job {array} --dry-run", "alice").stdout
    assert f"of slurm:{array}_3" in plan
    sh(re.search(r"`(scancel .*?)`", plan)[1], "alice")
    outcome = json.loads(sh(f"jobtop kill --job {array}_1 --yes --json", "alice").stdout)
    assert (len(outcome["ended"]), len(outcome["spared"]), outcome["survivors"]) == (1, 1, [])
    until(lambda: sh("squeue -h -n ids-sweep -o %i").stdout.split() == [f"{array}_2"])

    refused = sh("jobtop kill --job ids-sweep --yes", check=False)
    assert refused.returncode == 3
    assert f"belongs to alice; if you mean it, give its id, slurm:{array}_2" in refused.stderr
    sh(f"scancel {array}")


def test_a_job_that_a_task_submits_is_not_taken_for_that_task():
    array = sbatch(
        "--mem=50M --array=1-1 -J ids-parent", "sbatch --mem=50M -J ids-heir --wrap 'exec sleep 302'"
    )
    running("sleep 302", 1)
    until(lambda: not sh("squeue -h -n ids-parent").stdout)
    number = sh("squeue -h -n ids-heir -o %i").stdout.strip()
    assert ids("ids-heir") == [f"slurm:{number}"] != [f"slurm:{array}_1"]
    script("silent/squeue", "#!/bin/sh\nexit 1\n").chmod(0o755)
    for action in ("kill", "save --signal USR1", "why"):
        silent = sh(f"PATH={APP}/silent:$PATH jobtop {action} --job {array}_1 --yes", check=False)
        assert (silent.returncode, f"give its number, {number}" in silent.stderr) == (3, True)
    running("sleep 302", 1)
    sh(f"scancel {number}")


def test_why_and_usage_enter_a_task_of_an_array_and_leave_its_name():
    waits = script("ids_waits.py", "import time\ndef load():\n    time.sleep(303)\nload()\n")
    array = sbatch("--mem=200M --array=1-1 -J wrap", f"srun python3 {waits}")
    running(f"/usr/bin/python3 {waits}", 1)
    said = sh(f"jobtop why --slurm-job {array}_1", "alice").stdout
    assert "waits in load (ids_waits.py:3)" in said
    assert "no stack" not in said
    [job] = json.loads(sh(f"jobtop usage --slurm-job {array}_1 --json", "alice").stdout)["jobs"]
    assert (job["id"], job["name"]) == (f"slurm:{array}_1", "ids_waits.py")
    sh(f"scancel {array}")
