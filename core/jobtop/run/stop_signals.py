"""Puts a signal that tells the job to stop in its log and its recording, before any SIGKILL can follow."""

import contextlib
import math
import os
import signal
import threading
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from jobtop.run.messages import say
from jobtop.sources.linux.procfs import Procfs
from jobtop.text import signal_name

if TYPE_CHECKING:
    from jobtop.recording.format import Note

STOP_SIGNALS = {signal.SIGTERM, signal.SIGINT}  # an image or a unit can ask to be stopped by the second
SAME_SECONDS = 1.0  # a signal can come both to jobtop and to its group
MAX_NOTED = 20
FAST_SECONDS, FAST_INTERVAL = 120, 0.25  # the last sample is all that dates a SIGKILL
SAY_SECONDS = 1.0


class StopSignals:
    """Hears from the supervisor's thread, which must never wait for a disk or for the log's reader."""

    def __init__(self) -> None:
        self.in_use: Callable[[], str | None] = lambda: None  # words the memory at the last sample
        self._notes: list[Note] = []
        self._keep: Callable[[Note], None] | None = None
        self._saying: threading.Thread | None = None
        self._lock = threading.Lock()
        self._procfs = Procfs()

    def keep_with(self, keep: Callable[["Note"], None]) -> None:
        """Give each signal to `keep`, including those that came before jobtop was ready."""
        with self._lock:
            self._keep = keep
            for note in self._notes:
                keep(note)

    def received(self, info: signal.struct_siginfo) -> None:
        # A code above 0 is the kernel's, and so a Ctrl-C, which needs no explaining.
        if info.si_signo not in STOP_SIGNALS or info.si_code > 0 or len(self._notes) >= MAX_NOTED:
            return
        from jobtop.recording.format import Note, NotedSignal  # the watch has loaded it

        procfs, sender = self._procfs, None
        now = procfs.clock()
        if self._notes and now - self._notes[-1].clock < SAME_SECONDS:
            return
        if info.si_pid:
            with contextlib.suppress(OSError):  # `kill` has ended by now
                if os.getpid() in procfs.ancestry(info.si_pid):  # the job tidies up its own group
                    return
                sender = procfs.stat(info.si_pid).name
        noted = NotedSignal(info.si_signo, info.si_pid, sender, self.in_use())
        summary = f"received {signal_name(noted.number)} {noted.circumstances}"
        note = Note("signal", time.time(), now, summary, signal=noted)
        with self._lock:
            self._notes.append(note)
            if self._keep:
                self._keep(note)
        line = f"{summary}. If no verdict follows, a SIGKILL ended both the job and jobtop."
        with contextlib.suppress(RuntimeError):  # out of tasks
            saying = threading.Thread(target=say, args=(line,), name="say", daemon=True)
            saying.start()
            self._saying = saying

    def max_wait(self) -> float:
        is_stopping = self._notes and self._procfs.clock() - self._notes[-1].clock < FAST_SECONDS
        return FAST_INTERVAL if is_stopping else math.inf

    def flush(self) -> None:
        """Let the last line out, so that it comes before the verdict."""
        if self._saying:
            self._saying.join(SAY_SECONDS)
