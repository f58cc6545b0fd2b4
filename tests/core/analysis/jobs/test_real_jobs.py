"""Jobs of real processes, as `kill --job` finds them."""

import json
import os
import pty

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
