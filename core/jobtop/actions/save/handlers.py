"""Tells whether a process catches a signal, and whether that says anything about its program."""

import os
from signal import SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2

from jobtop.actions.kill.descendants import may_signal
from jobtop.analysis.jobs.programs import program_of
from jobtop.sample.process import ProcessSample
from jobtop.sources.linux.credentials import read_credentials
from jobtop.sources.linux.procfs import Procfs
from jobtop.sources.linux.users import user_name
from jobtop.text import signal_name

STOP_SIGNALS = (SIGTERM, SIGINT, SIGHUP, SIGQUIT)
# These runtimes catch a signal whether or not the program does.
ALWAYS_CAUGHT = {
    "java": {SIGUSR2},
    "julia": {SIGUSR1, SIGUSR2},
    "node": {SIGUSR1},
    "ruby": {SIGUSR1, SIGUSR2},
}
MAX_SIGNALS = 32  # of the 64: a runtime such as Go's catches nearly all


def runtime_of(process: ProcessSample) -> str:
    return os.path.basename(process.launch.executable or process.name).rstrip("0123456789.")


def objection(procfs: Procfs, process: ProcessSample, signal: int) -> str | None:
    """Why a process cannot be given the signal, as the rest of a sentence that starts with its name."""
    name = signal_name(signal)
    try:
        credentials = read_credentials(procfs, process.pid)
    except (ProcessLookupError, PermissionError):
        return "has ended"
    if not may_signal(process):
        return f"belongs to {user_name(credentials.uid)}: no permission; run jobtop as that user"
    if credentials.caught is None:
        return f"may not catch {name}: this kernel does not say"
    if not credentials.catches(signal):
        return f"does not catch {name}, so that could not make it save"
    if signal == SIGUSR2 and runtime_of(process) == "java":
        return f"is a JVM, which crashes on {name}"
    return None


def is_caught_anyway(procfs: Procfs, process: ProcessSample, signal: int) -> bool:
    """Whether such a process would catch the signal even if it had no checkpoint to write."""
    if signal in STOP_SIGNALS:  # ffmpeg, a JVM and a DataLoader's worker all catch these in order to stop
        program = program_of(process)
        return not program.python or program.role != "work" or process.forked
    try:
        caught = read_credentials(procfs, process.pid).caught or 0
    except (ProcessLookupError, PermissionError):
        return True
    return signal in ALWAYS_CAUGHT.get(runtime_of(process), ()) or caught.bit_count() > MAX_SIGNALS
