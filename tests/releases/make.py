"""Has a release write each kind of file that users store: python -m tests.releases.make PATH_TO_JOBTOP

Run it once for each release, and never change what it wrote. It needs root and cgroup v1. Namespaces keep the
machine's names and paths out of the files.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from jobtop.units import MIB
from tests.support import metadata
from tests.support.cgroups import MOUNT, Cgroup
from tests.support.needs import RIGS
from tests.support.processes import WORKLOADS

# Every key has a value other than its default, except read_only, which the site's file sets.
CONFIG = """\
interval = 0.5
pss = false
theme = "nord"

[findings]
oom_horizon = "2h"
zombie_after = 5
orphan_after = "45s"
launcher_after = "50s"
disk_wait_after = "3m"
stall_after = "15m"
idle_gpu_after = "40m"
shm_size = "1.5G"

[gc]
auto_percent = 5
rules = [{ command = "serve.py *", signal = "USR1" }]

[metadata]
paths = ["/shared/users", "~/mlruns"]
silence = "12h"
heartbeat_timeout = "10m"
"""
SITE_CONFIG = 'read_only = true\nread_only_except = ["operator"]\n'

INSIDE = f"""
jobtop=$1 with_fake_nvml=$3
hostname gpu-07
umount {MOUNT} && mount -t cgroup -o memory cgroup {MOUNT}
mount --bind /dev/null /dev/kmsg
mount -t tmpfs tmpfs /dev/shm
mount --bind "$2" /mnt && cd /mnt
export XDG_STATE_HOME=/mnt/state XDG_CONFIG_HOME=/mnt/config

echo 'gpu 0 total=80G used=30G util=87 temp=61 power=412' >gpus.txt
"$with_fake_nvml" gpus.txt "$jobtop" run --interval 0.2 --auto-gc --record kept/job.jobtop -- \
    sh -c 'echo proc 0 pid=$$ bytes=29G >>gpus.txt; exec /usr/bin/python3 leak.py 10' || [ $? = 137 ]

"$jobtop" run -- /usr/bin/python3 garbage.py working >pid &
until [ -s pid ]; do sleep 0.1; done
"$jobtop" gc "$(cat pid)"
"$jobtop" kill --yes "$(cat pid)"
sleep 600 &
"$jobtop" kill --read-only --yes $! || [ $? = 3 ]

install -D user.toml config/jobtop/config.toml
"$jobtop" config | sed 1,2d >kept/config.toml
cp -a jobs kept/before-reset
shift 3
for file; do "$jobtop" reset --yes --force "jobs/$file"; done
cp -a jobs kept/after-reset
cp state/jobtop/audit.jsonl kept
"""


def stale_files(root):
    """One of each kind of backup: a changed file, a record with a second file, and a file moved aside."""
    return [
        metadata.mlflow_run(root, run="r1"),
        metadata.sacred_run(root / "sacred/1"),
        metadata.custom_file(root, pid=metadata.NO_PID),
        metadata.Tao(root, "5.5", job="j1").logged().record,
        metadata.write(root / "server.pid", f"{metadata.NO_PID}\n"),
    ]


def main(jobtop):
    version = subprocess.check_output([jobtop, "--version"], text=True).split()[-1]
    target = Path(__file__).with_name(version)
    if target.exists():
        sys.exit(f"{target} exists")
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        metadata.write(work / "user.toml", CONFIG + metadata.CUSTOM)
        metadata.write(work / "kept/site.toml", SITE_CONFIG)
        for workload in "leak.py", "garbage.py":
            shutil.copy(WORKLOADS / workload, work)
        files = [file.relative_to(work / "jobs") for file in stale_files(work / "jobs")]
        unshare = "unshare", "--pid", "--fork", "--mount-proc", "--kill-child", "--uts", "--cgroup"
        command = *unshare, "sh", "-ec", INSIDE, "init", jobtop, work, RIGS / "with-fake-nvml", *files
        cgroup = Cgroup(300 * MIB)
        try:
            subprocess.run(command, preexec_fn=cgroup.enter, check=True)
        finally:
            cgroup.remove()
        shutil.copytree(work / "kept", target, ignore=shutil.ignore_patterns("*_lock.lock"))


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
