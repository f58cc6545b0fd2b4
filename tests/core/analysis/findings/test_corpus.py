"""Real incidents beside their healthy look-alikes, with Python alone."""

import os
import subprocess

import pytest

from tests.support.gpus import StandInDriver
from tests.support.needs import needs, needs_program
from tests.support.scenarios import THRESHOLDS, Case, Scenarios, killed_as_orphans, pids_of

pytestmark = pytest.mark.isolated

AGENT = 'ln -s "$WORKLOADS/scenes.py" clearml-agent; exec "$PYTHON" clearml-agent agent'

WORKERS = (
    Case("fork pool", "exec $SCENE pool fork abort", "orphans"),
    Case("spawn pool", "exec $SCENE pool spawn abort", "orphans"),
    Case("fork server", "exec $SCENE pool forkserver abort", "orphans"),
    Case("process pool executor", "exec $SCENE executor abort", "orphans"),
    Case("one named worker", "exec $SCENE forks 1 pt_data_worker abort", "orphans"),
    Case("stopped workers", "trap '' HUP; exec $SCENE stopped_workers", "orphans"),
    Case("forks under a subreaper", "exec $SCENE subreaper pool fork abort", "orphans"),
    Case("spawns under a subreaper", "exec $SCENE subreaper pool spawn abort", "orphans"),
    Case("spawns in a subreaper's session", "exec $SCENE close_subreaper pool spawn abort", "orphans"),
    Case("pool of a killed daemon", "exec $SCENE daemon pool fork abort", "orphans"),
    Case("one unnamed fork", "exec $SCENE forks 1 '' abort", "orphans", cold=False),
    Case("task aborted by its agent", f"{AGENT} a1 helper abort", "orphans"),
    Case(
        "task that named its main process", "CLEARML_TASK_ID=a2 exec $SCENE announced_helper abort", "orphans"
    ),
    Case("task seen to end", "CLEARML_TASK_ID=a3 exec $SCENE helper abort setsid", "orphans", cold=False),
    Case("nohup", "nohup $SCENE pool fork live &"),
    Case("setsid", "setsid -f $SCENE pool spawn live"),
    Case("setsid after starting a pool", "$SCENE pool spawn detach; :"),
    Case("live fork server", "exec $SCENE pool forkserver live"),
    Case("live named workers", "$SCENE forks 2 pt_data_worker live &"),
    Case("daemon with a fork pool", "exec $SCENE daemon pool fork live"),
    Case("daemon with a spawn pool", "exec $SCENE daemon pool spawn live"),
    Case("two daemons of one launcher", "exec $SCENE two_daemons"),
    Case("daemon that kept its resource tracker", "exec $SCENE daemon_with_tracker"),
    Case("program that forks into the background", "exec $SCENE background"),
    Case("detached tasks of a live program", "exec $SCENE detached_tasks"),
    Case("subshells of a finished script", "(sleep 1000; :) & (sleep 1000; :) & echo ready"),
    Case("subreaper with a live pool", "exec $SCENE subreaper pool spawn live"),
    Case("subreaper with a daemon", "exec $SCENE subreaper daemon pool fork live"),
    Case("task under its agent", f"{AGENT} b1 announced_helper live"),
    Case("task under nohup", "CLEARML_TASK_ID=b2 nohup $SCENE announced_helper live &"),
    Case("task by hand beside an agent", f"(CLEARML_TASK_ID=b3 sleep 1000 &); {AGENT} b4 finish live"),
    Case("Slurm tag alone", "SLURM_JOB_ID=7 setsid -f $SCENE finish live"),
)
LEFTOVERS = (
    Case("parent that never waits", "exec $SCENE never_reaps 1 exit", "zombies"),
    Case("crashed children", "exec $SCENE never_reaps 20 crash", "zombies"),
    Case("stopped parent", "exec $SCENE stopped_parent", "zombies"),
    Case("script that execs", "exec 3<&0; cat <&3 & echo ready; exec sleep 1000", "zombies"),
    Case("endless wait in D", 'exec $SCENE disk_wait "$FOLDER"', "stuck", cold=False),
    Case("leaked", "exec $SCENE shm leaked 17 4 leak", "shm-leftovers"),
    Case("worker lost while its parent waits for another", "exec $SCENE joins_in_turn crash", "zombies"),
    Case("parent that joins its workers in turn", "exec $SCENE joins_in_turn exit"),
    Case("subshell from before an exec", "exec bash -c 'exec 3< <(sleep .2; :); exec $SCENE finish live'"),
    Case("background command from before an exec", "sleep .2 & exec $SCENE finish live"),
    Case("shards", "exec $SCENE shm_reader shards"),
    Case("staged", "mkdir /dev/shm/staged; $SCENE shm staged/ 1 64 closed & exec sleep 1000"),
    Case("named", "$SCENE shm named 1 64 closed & exec sh -c 'sleep 1000; :' /dev/shm/named0"),
    Case("prompt reaper", "exec $SCENE reaps"),
    Case("zombie leader with a live thread", "exec $SCENE main_thread_ends"),
    Case("mapped", "exec $SCENE shm mapped 1 64 map"),
    Case("opened", "exec $SCENE shm opened 1 64 open"),
    Case("sparse", "exec $SCENE shm sparse 1 1024 sparse"),
)
STALLS = (
    Case(
        "deadlock with a server's name and a port",
        'ln -s "$WORKLOADS/scenes.py" serve.py; exec "$PYTHON" serve.py deadlock listens',
        "stuck",
        cold=False,
    ),
    Case("last line printed", "exec $SCENE never_exits", "stuck", cold=False),
    Case("only a heartbeat is left", "exec $SCENE never_exits_but_ticks", "stuck"),
    Case("main thread that returns early", "exec $SCENE main_returns_early"),
    Case("never busy", "exec $SCENE finish live"),
    Case("slow steps", "exec $SCENE slow_steps"),
    Case("suspended", "exec $SCENE suspended"),
    Case("sleep after work", "exec $SCENE rests_after_work"),
    Case("server in accept", "exec $SCENE serves accept"),
    Case("server on a thread", "exec $SCENE serves thread"),
)
GPUS = (
    Case("fork that holds a dead job's GPU", "exec $SCENE on_gpu forks 1 '' abort", "orphans"),
    Case("idle on a GPU", "exec $SCENE on_gpu finish live", "idle-gpu", cold=False),
    Case("idle beside a busy job", "exec $SCENE on_gpu finish live", "idle-gpu", cold=False),
    Case("busy on a GPU", "exec $SCENE on_gpu forks 1 '' live"),
    Case("display server", "exec $SCENE on_gpu finish live"),
    Case("GPU that reports no use", "exec $SCENE on_gpu finish live"),
    Case("daemon on a GPU", "exec $SCENE daemon on_gpu finish live"),
    Case("monitor under nohup", "nohup $SCENE on_gpu finish live &"),
)


@pytest.fixture(autouse=True)
def thresholds(write_config):
    write_config(THRESHOLDS)


def test_abandoned_workers_are_found_and_killed_and_their_look_alikes_are_not(spawn, tmp_path):
    Scenarios(spawn, tmp_path, WORKERS).check(age=5)

    assert killed_as_orphans(WORKERS) == {
        "fork pool": 2,
        "spawn pool": 3,  # with its resource tracker
        "fork server": 4,
        "process pool executor": 2,
        "one named worker": 1,
        "stopped workers": 2,
        "forks under a subreaper": 2,
        "spawns under a subreaper": 3,
        "spawns in a subreaper's session": 3,
        "pool of a killed daemon": 2,
        "task aborted by its agent": 1,
        "task that named its main process": 1,
    }


def test_zombies_long_waits_and_shm_files_are_told_from_their_look_alikes(spawn, tmp_path):
    snapshot = Scenarios(spawn, tmp_path, LEFTOVERS).check()

    (crashed,) = (finding for finding in snapshot.findings if len(finding.pids) == 20)
    assert crashed.summary == f"scenes.py {min(pids_of('crashed children'))} has not reaped 20 zombies"
    assert "was ended by SIGKILL" in crashed.evidence[0]
    assert [finding.memory for finding in snapshot.findings if finding.kind == "shm-leftovers"] == [68 << 20]


@pytest.mark.component
def test_a_stalled_job_is_told_from_one_that_rests_on_purpose(spawn, tmp_path, write_config):
    needs(os.path.exists("/proc/self/sched"), "a kernel with /proc/PID/sched")
    write_config(f"{THRESHOLDS}stall_after = 2")

    assert "stuck" in Scenarios(spawn, tmp_path, STALLS).check().unchecked


@pytest.mark.component
def test_wasted_gpus_are_told_from_those_in_use(spawn, tmp_path, monkeypatch):
    needs_program("gcc")
    _add_device(tmp_path, "nvidia0")
    scenarios = Scenarios(spawn, tmp_path, GPUS)
    dead, idle, beside, busy, display, silent, daemon = (min(pids_of(case.name)) for case in GPUS[:7])
    StandInDriver(
        tmp_path,
        *("gpu 0 total=80G used=11G util=90", f"proc 0 pid={dead} bytes=11G util=90"),
        *("gpu 1 total=80G used=9G util=0", f"proc 1 pid={idle} bytes=8G"),
        f"proc 1 pid={display} bytes=1G type=graphics",
        *("gpu 2 total=80G used=9G util=90", f"proc 2 pid={busy} bytes=4G util=60"),
        *(f"proc 2 pid={daemon} bytes=4G util=30", f"proc 2 pid={beside} bytes=1G"),
        *("gpu 3 total=80G used=8G util=na", f"proc 3 pid={silent} bytes=8G util=50"),
    ).install(monkeypatch)

    (finding,) = (finding for finding in scenarios.check().findings if finding.kind == "orphans")
    assert finding.summary.endswith("and probably 11G of GPU0")


def _add_device(folder, name):
    """In this namespace alone: /dev becomes a copy that has one more file."""
    script = """
        mkdir "$0/dev" && mount -t tmpfs tmpfs "$0/dev" && cd "$0/dev" && mkdir shm && touch "$1" &&
        for device in null zero urandom; do touch $device && mount --bind /dev/$device $device; done &&
        mount --rbind . /dev
    """
    subprocess.run(["sh", "-ec", script, folder, name], check=True)
    assert os.path.exists(f"/dev/{name}")
