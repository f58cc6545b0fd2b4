"""Verdicts where the job and jobtop may not see the same processes."""

import json
import os
import shlex
import subprocess
import sys

import pytest

from jobtop.metadata import process_index
from jobtop.metadata.process_index import ProcessIndex
from tests.support.metadata import HOUR, NO_PID, judged, scan, verdict, write
from tests.support.namespaces import unshare_command
from tests.support.needs import needs
from tests.support.processes import JOBTOP, WORKLOADS, wait_until

WRITER = [sys.executable, str(WORKLOADS / "status_writer.py")]
SOFT_LOCK = (
    "import filelock, sys; lock = filelock.SoftFileLock(sys.argv[1]); lock.acquire(); print(); input()"
)
BUILD_LOCK = "torch_extensions/op/lock"


@pytest.fixture
def container(folder, spawn):
    """Runs a shell script as pid 1 of a new namespace, in the folder."""
    needs(unshare_command(), "a PID namespace")
    (folder / BUILD_LOCK).parent.mkdir(parents=True)
    names = {"JOBTOP": str(JOBTOP), "WRITER": shlex.join(WRITER)}
    return lambda script: spawn.command(*unshare_command(), "sh", "-c", script, cwd=folder, env=names)


def verdicts(shell):
    files = json.loads(shell.stdout.readline())["files"]
    return {os.path.basename(file["path"]): file["verdict"] for file in files}


def test_from_inside_a_container_a_job_outside_is_not_stale(folder, spawn, container):
    spawn("status_writer", folder / "before.pid", "pid")
    shell = container('echo; read _; "$JOBTOP" stale --json .; "$JOBTOP" reset -y before.pid; echo $?')
    shell.stdout.readline()
    write(folder / "after.pid", "30000\n")  # the container has given out no such pid
    spawn("status_writer", folder / BUILD_LOCK, "open")
    spawn.command(sys.executable, "-u", "-c", SOFT_LOCK, folder / "a.lock").stdout.readline()
    print(file=shell.stdin, flush=True)
    found = verdicts(shell)
    assert found == {"before.pid": "unknown", "after.pid": "unknown", "a.lock": "unknown", "lock": "live"}
    assert shell.stdout.readline() == "3\n"


def test_a_job_that_died_in_jobtops_own_container_is_stale(container):
    died = f"$WRITER a.pid pid </dev/null >&2; $WRITER {BUILD_LOCK} open </dev/null >&2"
    shell = container(f'{died}; "$JOBTOP" stale --json .; "$JOBTOP" reset -y {BUILD_LOCK} >&2; echo $?')
    assert verdicts(shell) == {"a.pid": "stale", "lock": "stale"}
    assert shell.stdout.readline() == "0\n"


def test_a_file_in_a_volume_may_be_another_containers_whatever_its_pid(container):
    died = "mkdir v; mount --bind v v; $WRITER v/a.pid pid </dev/null >&2"
    assert verdicts(container(f'{died}; "$JOBTOP" stale --json v')) == {"a.pid": "unknown"}


@pytest.mark.parametrize("writer", ["echo $$ > a.pid; echo; read _", "$WRITER a.pid pid; exit"])
def test_a_containers_low_pid_is_not_taken_for_the_hosts(folder, container, writer):
    needs(not ProcessIndex().is_contained and os.geteuid() == 0, "root on the host")
    if "WRITER" in writer:
        needs(ProcessIndex().process(2).kernel, "the kernel's threads in /proc")
    container(writer).stdout.readline()
    file = judged(folder)
    assert (file.verdict, file.owners) == ("unknown", ())
    assert "has that pid in a container" in file.evidence[0]


def test_a_pid_from_a_namespace_between_jobtops_and_the_jobs_is_not_stale(folder, container):
    nested = "unshare -pf sh -c 'echo; read _' <&3 & echo $(($! + 1)) > a.pid; wait"
    container(f"echo 29999 > /proc/sys/kernel/ns_last_pid; exec 3<&0; {nested}").stdout.readline()
    assert wait_until(lambda: [file.verdict for file in scan(folder)] in (["unknown"], ["live"]))


def test_hidepid_may_hide_another_users_container(folder, monkeypatch):
    gone = subprocess.Popen(["true"])
    gone.wait()
    path = write(folder / "a.pid", f"{gone.pid}\n", HOUR)
    monkeypatch.setattr(ProcessIndex, "hides_processes", True)
    assert verdict(path) == "stale"
    monkeypatch.setattr(os, "geteuid", lambda: path.stat().st_uid + 1)
    assert verdict(path) == "unknown"


def test_a_disk_that_is_exported_is_not_local(folder, monkeypatch):
    exports = write(folder / "etab", f"{folder}/for\\040all\t10.0.0.0/8(rw,sync)\n")
    monkeypatch.setattr(process_index, "EXPORTS", exports)
    assert verdict(write(folder / "for all/a.pid", f"{NO_PID}\n")) == "unknown"
    assert verdict(write(folder / "own/a.pid", f"{NO_PID}\n")) == "stale"
