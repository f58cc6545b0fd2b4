"""Signals a program that collects in a handler of its own. Only the user can name that signal."""

from signal import SIGRTMIN, SIGURG, SIGUSR1, SIGUSR2

from jobtop.actions import signals
from jobtop.actions.gc import jvm
from jobtop.actions.gc.method import Answer, PendingRequest, target_of
from jobtop.actions.gc.outcome import Target
from jobtop.actions.inject.target_process import TargetProcess
from jobtop.errors import RefusedError
from jobtop.sources.linux.credentials import read_credentials
from jobtop.text import signal_name

SETTLING = 2.0  # nothing tells when a handler has finished


def offer(proc: TargetProcess, signal: int) -> Target:
    name = signal_name(signal)
    if proc.credentials.caught is None:
        raise RefusedError(f"this kernel does not say whether {proc} catches {name}; nothing was sent")
    if not proc.credentials.catches(signal):
        raise RefusedError(f"{proc} does not catch {name}, so that could only harm it; nothing was sent")
    if signal == SIGUSR2 and proc.mapped(jvm.LIBRARY):
        raise RefusedError(f"{proc} is a JVM, which crashes on {name}; leave out the signal to use jcmd")
    signals.send(proc.id, 0)
    return target_of(proc, "signal", f"{name}, to its own handler", signal, _other_use(proc, signal))


def ask(proc: TargetProcess, target: Target, cuda: bool) -> PendingRequest:
    signal = target.signal
    if signal is None or offer(proc, signal).warning not in (None, target.warning):
        raise RefusedError(f"{proc} has changed since the plan was made; nothing was sent")
    signals.send(proc.id, signal)

    def poll() -> Answer | None:
        return None if read_credentials(proc.procfs, proc.pid).has_pending(signal) else Answer()

    return PendingRequest(poll, f"it has not taken the {signal_name(signal)} yet", settling=SETTLING)


def _other_use(proc: TargetProcess, signal: int) -> str | None:
    """A warning if the process is known to catch this signal for something other than collecting."""
    name = signal_name(signal)
    if signal not in (SIGUSR1, SIGUSR2, SIGURG) and signal < SIGRTMIN:
        return f"most programs that catch {name} do so to stop or reload"
    if proc.mapped(r"(lib)?ruby"):
        return f"Ruby always catches {name}, and exits on it unless the program traps it"
    if signal == SIGUSR1 and proc.mapped(r"node(js)?$|libnode\."):
        return f"Node opens its debugger's port on {name}, unless the program listens for it"
    if signal not in (SIGUSR1, SIGUSR2):
        return None
    if proc.mapped(r"libjulia"):
        return f"Julia uses {name} itself, to profile and to stop threads"
    if any("submitit" in word or "lightning" in word for word in proc.command) or (
        proc.has_tag("SLURM_JOB_ID") and proc.mapped(r"libtorch")
    ):
        return f"Lightning and submitit take {name} as the order to checkpoint and requeue the job"
    return None
