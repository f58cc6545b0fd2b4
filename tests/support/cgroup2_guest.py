"""Checks that run as root inside the cgroup v2 virtual machine. Each prints a word when it has passed."""

import json
import subprocess
from pathlib import Path

from jobtop.units import MIB
from tests.support.feeds import attached, snapshot_where
from tests.support.processes import JOBTOP, Spawner
from tests.support.samples import findings_of, limit_of

ROOT = Path("/sys/fs/cgroup")


def make(name, **files):
    (ROOT / name).mkdir()
    for file, value in files.items():
        (ROOT / name / file.replace("_", ".", 1)).write_text(str(value))
    return lambda: (ROOT / name / "cgroup.procs").write_text("0")


def killed(spawn):
    make("pod", memory_max=150 * MIB, cgroup_subtree_control="+memory")
    leak = spawn("leak", 5, preexec_fn=make("pod/job"))
    with attached(leak.pid, interval=0.5) as feed:
        limit = limit_of(snapshot_where(feed, lambda s: findings_of(s, "oom-soon")), "cgroup")
        assert (limit.name, limit.limit, limit.victim) == ("/pod", 150 * MIB, leak.pid), limit
        snapshot = snapshot_where(feed, lambda s: s.ending)
    assert snapshot.ending.cause == "oom-killed", snapshot.ending
    (finding,) = findings_of(snapshot, "oom-killed")
    assert f" {leak.pid}" in finding.summary, finding


def throttled(spawn):
    leak = spawn("leak", 10, preexec_fn=make("slow", memory_high=40 * MIB))
    with attached(leak.pid, interval=0.5) as feed:
        limit = limit_of(snapshot_where(feed, lambda s: limit_of(s, "cgroup").throttled), "cgroup")
    assert limit.forecast is None, limit
    assert limit.stalled_percent is not None, limit
    leak.kill()


def lazy(spawn):
    job = spawn("lazy_free", 10_000, 96, preexec_fn=make("lazy", memory_max=150 * MIB))
    job.stdout.readline()
    with attached(job.pid, interval=0.5) as feed:
        snapshot = snapshot_where(feed, lambda s: limit_of(s, "cgroup").used < 20 * MIB)
    assert snapshot.processes[0].rss > 96 * MIB, snapshot
    job.kill()


def peaked(spawn):
    job = spawn("spike", "tmpfs", 100, 0, preexec_fn=make("spike"))
    with attached(job.pid) as feed:
        feed.tick()
        print(file=job.stdin, flush=True)
        job.stdout.readline()
        peak = feed.sampler.sample().peak
    assert 90 * MIB < peak.least < 120 * MIB, peak


def contained(spawn):
    remount = 'umount /sys/fs/cgroup && mount -t cgroup2 none /sys/fs/cgroup && exec "$@"'
    command = ["unshare", "-Cpf", "--mount-proc", "sh", "-c", remount, "sh", JOBTOP, "snapshot", "--json"]
    snapshot = json.loads(subprocess.check_output(command, preexec_fn=make("box", memory_max=300 * MIB)))
    limits = [(limit["name"], limit["limit"]) for limit in snapshot["limits"] if limit["kind"] == "cgroup"]
    assert limits == [("/", 300 * MIB)], limits


if __name__ == "__main__":
    assert Path("/dev/.io").is_dir(), "only for the virtual machine"
    for check in (killed, throttled, lazy, peaked, contained):
        check(Spawner())
        print(check.__name__, flush=True)
