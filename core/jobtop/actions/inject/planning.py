"""Works out how to reach a Python process, and changes nothing in it."""

from jobtop.actions.inject import Route, late
from jobtop.actions.inject.target_process import TargetProcess, refuse_if_denied
from jobtop.errors import RefusedError
from jobtop.sample.process import ProcessId
from jobtop.sources.linux.procfs import Procfs
from jobtop.sources.process.gc_hook import Advertisement, find_hook


def plan_route(process: ProcessId) -> Route | None:
    """The route to a process, or None if it is not a Python.

    Raises RefusedError with the reason and the way out, or ProcessLookupError if it has ended.
    """
    try:
        with refuse_if_denied(process):
            proc = TargetProcess(Procfs(), process)
            if found := find_hook(proc.pid, proc.credentials, proc.procfs.root):
                if found[1].runtime != "Python":
                    return None
                check_mailbox(proc, found[1])
                return Route(process, proc.name, False, "jobtop's Python hook")
            if not proc.is_python:
                return None
            late.check(proc)
            if late.has_handler(proc):
                raise RefusedError(f"{proc} {late.OBSTACLES['signal']}")
            return Route(process, proc.name, True, late.HOW, late.WARNING)
    except FileNotFoundError:
        raise ProcessLookupError(process.pid) from None


def check_mailbox(proc: TargetProcess, advert: Advertisement) -> None:
    if advert.mailbox is None:
        raise RefusedError(
            f"{proc} has the hook of an older jobtop, which can only collect; start it again with this "
            "jobtop's `run`, or renew its copy with `jobtop gc --hook python`"
        )
