"""A JVM: `jcmd PID GC.run`. jcmd sends SIGQUIT, which kills anything that is not a JVM that expects it."""

import os
import shutil
from signal import SIGQUIT

from jobtop.actions.gc.helper import Helper, check_user
from jobtop.actions.gc.outcome import Target
from jobtop.actions.gc.target_process import Answer, Asked, TargetProcess
from jobtop.errors import RefusedError

LIBRARY = r"libjvm\.so"
TIMEOUT = 30.0  # jcmd is a JVM too, and gives the target 10 s to answer
SETTLING = 1.0  # G1 gives memory back in the background


def offer(subject: TargetProcess) -> Target | None:
    if not subject.mapped(LIBRARY):
        return None
    # The library alone proves little: a program may load it, or fork from a JVM, and not be one.
    if not (subject.credentials.catches(SIGQUIT) and subject.has_thread("Signal Dispatch")):
        raise RefusedError(f"jcmd's SIGQUIT could kill {subject}; if it is a JVM, start it without -Xrs")
    if "-XX:+DisableAttachMechanism" in subject.command:
        raise RefusedError(f"{subject} does not answer jcmd; start it without -XX:+DisableAttachMechanism")
    if subject.stopped:
        raise RefusedError(f"{subject} is stopped, and cannot answer jcmd until it is continued")
    check_user(subject)
    _jcmd(subject)
    return subject.target("jcmd", "jcmd GC.run")


def ask(subject: TargetProcess, target: Target, cuda: bool) -> Asked:
    if not offer(subject):
        raise RefusedError(f"{subject} is no longer a JVM")
    helper = Helper(subject, [_jcmd(subject), str(subject.pid), "GC.run"])

    def poll() -> Answer | None:
        status = helper.status()
        if status is None:
            return None
        return Answer(failure=f"jcmd failed: {helper.complaint()}" if status else None)

    return Asked(poll, "it has not answered jcmd yet", TIMEOUT, SETTLING, helper.close)


def _jcmd(subject: TargetProcess) -> str:
    """The JVM's own, unless its path means something else here."""
    own = None if subject.contained else shutil.which("jcmd", path=os.path.dirname(subject.executable))
    if jcmd := own or shutil.which("jcmd"):
        return jcmd
    raise RefusedError(f"{subject} is a JVM, but there is no jcmd; put a JDK's bin folder on the PATH")
