"""Collects in a JVM with `jcmd PID GC.run`.

jcmd sends SIGQUIT, which kills anything that does not expect it.
"""

import os
import shutil
from signal import SIGQUIT

from jobtop.actions.gc.method import Answer, PendingRequest, target_of
from jobtop.actions.gc.outcome import Target
from jobtop.actions.inject.helper import Helper, check_user
from jobtop.actions.inject.target_process import TargetProcess
from jobtop.errors import RefusedError

LIBRARY = r"libjvm\.so"
TIMEOUT = 30.0  # jcmd is a JVM too, and gives the target 10 s to answer
SETTLING = 1.0  # G1 gives memory back in the background


def offer(proc: TargetProcess) -> Target | None:
    if not proc.mapped(LIBRARY):
        return None
    # The library alone proves little: a program may load it, or fork from a JVM, and not be one.
    if not (proc.credentials.catches(SIGQUIT) and proc.has_thread("Signal Dispatch")):
        raise RefusedError(f"jcmd's SIGQUIT could kill {proc}; if it is a JVM, start it without -Xrs")
    if "-XX:+DisableAttachMechanism" in proc.command:
        raise RefusedError(f"{proc} does not answer jcmd; start it without -XX:+DisableAttachMechanism")
    if proc.stopped:
        raise RefusedError(f"{proc} is stopped, and cannot answer jcmd until it is continued")
    check_user(proc)
    _jcmd(proc)
    return target_of(proc, "jcmd", "jcmd GC.run")


def ask(proc: TargetProcess, target: Target, cuda: bool) -> PendingRequest:
    if not offer(proc):
        raise RefusedError(f"{proc} is no longer a JVM")
    helper = Helper(proc, [_jcmd(proc), str(proc.pid), "GC.run"])

    def poll() -> Answer | None:
        status = helper.status()
        if status is None:
            return None
        return Answer(failure=f"jcmd failed: {helper.last_error()}" if status else None)

    return PendingRequest(poll, "it has not answered jcmd yet", TIMEOUT, SETTLING, helper.close)


def _jcmd(proc: TargetProcess) -> str:
    """The path of jcmd: the JVM's own, unless it is in a container, or else the one on the PATH."""
    own = None if proc.contained else shutil.which("jcmd", path=os.path.dirname(proc.executable))
    if jcmd := own or shutil.which("jcmd"):
        return jcmd
    raise RefusedError(f"{proc} is a JVM, but there is no jcmd; put a JDK's bin folder on the PATH")
