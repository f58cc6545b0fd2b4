"""Records a real OOM kill as the sample of the current format: python -m tests.recordings.make

It needs root and cgroup v1. Namespaces keep the machine's names and paths out of the file. Run it once for
each new format, and never replace a file that has been released.
"""

import subprocess
import sys
from pathlib import Path

from jobtop.recording.format import FORMAT
from jobtop.units import MIB
from tests.support.cgroups import MOUNT, Cgroup
from tests.support.processes import JOBTOP, WORKLOADS

INSIDE = f"""
hostname gpu-07
umount {MOUNT} && mount -t cgroup -o memory cgroup {MOUNT}
mount --bind /dev/null /dev/kmsg
mount -t tmpfs tmpfs /dev/shm
XDG_STATE_HOME=/dev/shm "$1" run --interval 0.2 --record "$2" -- /usr/bin/python3 leak.py 10
exit
"""

if __name__ == "__main__":
    file = Path(__file__).with_name(f"format-{FORMAT}.jobtop")
    if file.exists():
        sys.exit(f"{file} exists")
    cgroup = Cgroup(200 * MIB)
    unshare = "unshare", "--pid", "--fork", "--mount-proc", "--kill-child", "--uts", "--cgroup"
    command = *unshare, "sh", "-ec", INSIDE, "init", JOBTOP, file
    subprocess.run(command, cwd=WORKLOADS, preexec_fn=cgroup.enter, check=False)
    cgroup.remove()
