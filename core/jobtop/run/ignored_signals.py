"""Works out which signals were ignored when jobtop was started, so that the job ignores them too.

CPython ignores SIGPIPE and SIGXFSZ before any of jobtop runs, and forgets how it found them. For those two
the evidence is whoever started jobtop. All others reach the job by inheritance.
"""

import contextlib
import os
from signal import SIGPIPE, SIGXFSZ

from jobtop.sources.linux.credentials import read_credentials
from jobtop.sources.linux.procfs import Procfs

# These ignore nothing for their own sake, and POSIX has them pass on all that they do ignore.
_POSIX_SHELLS = frozenset({"sh", "bash", "dash", "ash", "busybox", "ksh", "ksh93", "mksh", "zsh"})


def ignored_by_caller() -> set[int]:
    """Which of SIGPIPE and SIGXFSZ a command in jobtop's place would have ignored."""
    if os.environ.get("SYSTEMD_EXEC_PID") == str(os.getpid()):
        return {SIGPIPE}  # IgnoreSIGPIPE is on by default
    procfs, passed_on = Procfs(), None
    with contextlib.suppress(OSError):
        for pid in procfs.ancestry(os.getppid()):
            ignored: set[int] = set(filter(read_credentials(procfs, pid).ignores, (SIGPIPE, SIGXFSZ)))
            # A wrapper such as `timeout` has what the shell above it has. Python, say, has its own.
            if not ignored or passed_on not in (None, ignored):
                break
            if os.path.basename(os.readlink(f"{procfs.root}/{pid}/exe")) in _POSIX_SHELLS:
                return ignored
            passed_on = ignored
    return set()
