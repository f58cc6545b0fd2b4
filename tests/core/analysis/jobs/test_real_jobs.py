"""Jobs of real processes, as `kill --job` finds them."""

import json
import os
import pty
import sys

import pytest

from tests.support.processes import is_alive, run_jobtop, wait_until
from tests.support.scenarios import pids_of

pytestmark = pytest.mark.isolated

ID = "0123456789ab" + "c" * 52
UID = "11111111-2222-3333-4444-555555555555"


def jobs():
    return {job["id"]: job for job in json.loads(run_jobtop("snapshot", "--json").stdout)["jobs"]}


def test_separate_trees_in_one_cgroup_are_one_job_with_its_limit(spawn, make_cgroup):
    top, started = make_cgroup(), {}
    for job, path in {
        f"pod:{UID}": f"kubepods/pod{UID}",
        "docker:0123456789ab": f"docker-{ID}.scope",
        "podman:0123456789ab": f"libpod-{ID}.scope",
        "slurm:7": "slurm/uid_0/job_7",
    }.items():
        cgroup = top
        for name in path.split("/"):
            cgroup = make_cgroup(200 << 20, cgroup, name)
        started[job] = [spawn.command("sleep", 1000, preexec_fn=cgroup.enter).pid for _ in range(2)]

    found = jobs()

    assert {job: (sorted(found[job]["pids"]), found[job]["limit"]) for job in started} == {
        job: (pids, 200 << 20) for job, pids in started.items()
    }


def test_killing_a_tagged_job_spares_a_shell_that_carries_the_tag_and_what_is_typed_there(spawn):
    tag = {"CLEARML_TASK_ID": "abc"}
    members = [spawn.command("sleep", 1000, env=tag).pid for _ in range(2)]
    keyboard, terminal = pty.openpty()
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], terminal)
    spawn.command("setsid", "-wc", "sh", env=tag | {"CASE": "shell"}, start_new_session=False, **streams)
    os.write(keyboard, b"sleep 1000\n")
    bystanders = wait_until(lambda: len(pids := pids_of("shell")) == 2 and pids)

    result = run_jobtop("kill", "--job", "clearml:abc", "--yes", "--json")

    assert sorted(json.loads(result.stdout)["ended"]) == members
    assert all(map(is_alive, bystanders))


RAY_START = """
import os, subprocess, sys
session = f"/tmp/ray/session_2026-01-05_10-00-00_123456_{os.getpid()}"
for daemon in ("core/src/ray/gcs/gcs_server", "_private/log_monitor.py", "core/src/ray/raylet/raylet"):
    worker = "(exec -a ray::IDLE sleep 1000) & " * daemon.endswith("raylet")
    command = [f"/site-packages/ray/{daemon}", "-c", f"{worker}echo; read x", f"--log_dir={session}/logs"]
    subprocess.Popen(command, executable="bash", stdout=subprocess.PIPE).stdout.readline()
"""


@pytest.mark.component
def test_killing_ray_ends_every_daemon_that_a_stand_in_for_ray_start_left(spawn):
    start = spawn.command(sys.executable, "-c", RAY_START, env={"CASE": "ray"})
    start.wait()
    cluster = pids_of("ray")
    assert len(cluster) == 4

    result = run_jobtop("kill", "--job", "ray", "--yes", "--json")

    assert sorted(json.loads(result.stdout)["ended"]) == sorted(cluster)


@pytest.mark.component
def test_real_interpreters_and_profilers_are_named_for_their_script_in_its_folder(spawn, tmp_path):
    scripts = {
        "train.py": ("print(flush=True); input()", sys.executable, "-O", "-m", "cProfile", "-s", "time"),
        "debug.py": ("print(flush=True); input()", sys.executable, "-m", "trace", "--count"),
        "steps.sh": ("echo; read x", "bash", "-euo", "pipefail"),
    }
    expected = {}
    for name, (code, *command) in scripts.items():
        (tmp_path / name).write_text(code)
        process = spawn.command(*command, name, "--config", "conf.py", cwd=tmp_path)
        process.stdout.readline()
        expected[f"tree:{process.pid}"] = (name, str(tmp_path))

    found = jobs()

    assert {job: (found[job]["name"], found[job]["folder"]) for job in expected} == expected
