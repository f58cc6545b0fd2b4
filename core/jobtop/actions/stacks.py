"""Reads stacks for a user who asks. That changes nothing, so it does not pass the gate.

Where the kernel denies py-spy, as Yama does, a process that already has the hook is asked for its own.
"""

from jobtop import hooks
from jobtop.errors import RefusedError
from jobtop.sample.process import ProcessId
from jobtop.sample.stacks import ProcessStacks
from jobtop.sources.linux.credentials import read_credentials
from jobtop.sources.linux.procfs import Procfs
from jobtop.sources.process.gc_hook import find_hook
from jobtop.sources.process.py_spy import DumpedThread, StackError
from jobtop.sources.process.stacks import read_stacks

ANSWER_SECONDS = 1.0
MODULE = hooks.FOLDER / "stacks.py"


def stacks_of(processes: tuple[ProcessId, ...], seconds: float) -> tuple[ProcessStacks, ...]:
    return read_stacks(processes, seconds, fallback=_through_hook)


def _through_hook(process: ProcessId) -> tuple[DumpedThread, ...]:
    """The threads as the process's hook gives them, or none if it has no hook. It never installs one."""
    from jobtop.actions.inject import Route
    from jobtop.actions.inject.session import PendingError, Session

    try:
        if not find_hook(process.pid, read_credentials(Procfs(), process.pid)):
            return ()
        with Session(Route(process, "", late=False, how=""), MODULE) as session:
            return session.call("stacks", answer=tuple[DumpedThread, ...], timeout=ANSWER_SECONDS, last=True)
    except PermissionError:
        return ()
    except PendingError:
        raise StackError(
            "the kernel denies py-spy, and the hook cannot answer from native code, such as a collective; "
            "run jobtop as root"
        ) from None
    except RefusedError as refusal:
        raise StackError(str(refusal)) from None
