"""A program that collects on a signal of its own. Only its owner can know that, so only they name one."""

from signal import SIGRTMIN, SIGURG, SIGUSR1, SIGUSR2

from jobtop.actions import signals
from jobtop.actions.gc import jvm
from jobtop.actions.gc.outcome import Target
from jobtop.actions.gc.target_process import Answer, Asked, TargetProcess
from jobtop.errors import RefusedError
from jobtop.sources.linux.credentials import read_credentials
from jobtop.text import signal_name

SETTLING = 2.0  # nothing tells when a handler has finished


def offer(subject: TargetProcess, signal: int) -> Target:
    name = signal_name(signal)
    if subject.credentials.caught is None:
        raise RefusedError(f"this kernel does not say whether {subject} catches {name}; nothing was sent")
    if not subject.credentials.catches(signal):
        raise RefusedError(f"{subject} does not catch {name}, so that could only harm it; nothing was sent")
    if signal == SIGUSR2 and subject.mapped(jvm.LIBRARY):
        raise RefusedError(f"{subject} is a JVM, which crashes on {name}; leave out the signal to use jcmd")
    signals.send(subject.id, 0)
    return subject.target("signal", f"{name}, to its own handler", signal, _other_use(subject, signal))


def ask(subject: TargetProcess, target: Target, cuda: bool) -> Asked:
    signal = target.signal
    if signal is None or offer(subject, signal).warning not in (None, target.warning):
        raise RefusedError(f"{subject} has changed since the plan was made; nothing was sent")
    signals.send(subject.id, signal)

    def poll() -> Answer | None:
        return None if read_credentials(subject.procfs, subject.pid).has_pending(signal) else Answer()

    return Asked(poll, f"it has not taken the {signal_name(signal)} yet", settling=SETTLING)


def _other_use(subject: TargetProcess, signal: int) -> str | None:
    """That a signal is caught proves nothing: these catch it for something else."""
    name = signal_name(signal)
    if signal not in (SIGUSR1, SIGUSR2, SIGURG) and signal < SIGRTMIN:
        return f"most programs that catch {name} do so to stop or reload"
    if subject.mapped(r"(lib)?ruby"):
        return f"Ruby always catches {name}, and exits on it unless the program traps it"
    if signal == SIGUSR1 and subject.mapped(r"node(js)?$|libnode\."):
        return f"Node opens its debugger's port on {name}, unless the program listens for it"
    if signal not in (SIGUSR1, SIGUSR2):
        return None
    if subject.mapped(r"libjulia"):
        return f"Julia uses {name} itself, to profile and to stop threads"
    if any("submitit" in word or "lightning" in word for word in subject.command) or (
        subject.has_tag("SLURM_JOB_ID") and subject.mapped(r"libtorch")
    ):
        return f"Lightning and submitit take {name} as the order to checkpoint and requeue the job"
    return None
