"""Monitors the job on a thread of its own, so that no failure or hang here can touch it."""

import contextlib
import errno
import signal
import threading
from dataclasses import dataclass
from typing import TYPE_CHECKING

from msgspec.structs import replace

from jobtop.config import Config
from jobtop.run.memory_limit import MemoryLimit
from jobtop.run.messages import optional, say
from jobtop.run.stop_signals import StopSignals
from jobtop.run.supervisor import Supervisor
from jobtop.sample.tick import Sample
from jobtop.snapshot import Snapshot
from jobtop.sources.linux.procfs import Procfs
from jobtop.sources.probes.cuda.exits import PythonExits

if TYPE_CHECKING:
    from jobtop.automation.auto_gc import AutoGc
    from jobtop.automation.auto_save import AutoSave
    from jobtop.automation.notify import Notifier
    from jobtop.live import LiveFeed
    from jobtop.run.reporter import Reporter

VERDICT_SECONDS = 10.0  # for which the job's exit status may wait for the verdict
SAVE_BEFORE = 300.0  # seconds in which a large checkpoint can be written
_TRANSIENT = (
    errno.EAGAIN,
    errno.EMFILE,
    errno.ENFILE,
    errno.ENOMEM,
)  # a job at its limit causes these


@dataclass(frozen=True)
class WatchOptions:
    limit: int | None = None
    auto_gc: bool = False
    record: str | None = None
    save_signal: int | None = None
    save_before: float = SAVE_BEFORE


class Watch:
    def __init__(
        self,
        supervisor: Supervisor,
        config: Config,
        options: WatchOptions,
        memory_limit: MemoryLimit | None,
        python_exits: PythonExits,
    ) -> None:
        self._supervisor, self._options, self._memory_limit = supervisor, options, memory_limit
        self._config = replace(config, read_only=False)  # its own children are run's to look after
        self._thread = threading.Thread(target=self._watch_or_report, name="watch", daemon=True)
        self._ended = threading.Event()
        self._abandoned = False  # nobody waits for this any more, and the job may have been reaped
        self._status = 0
        self._feed: LiveFeed | None = None
        self.reporter: Reporter | None = None
        self._signals = StopSignals()
        self._notifier: Notifier | None = None
        self._auto_save: AutoSave | None = None
        self.auto_gc: AutoGc | None = None
        self._python_exits = python_exits

    @property
    def peak(self) -> int:
        return self.reporter.peak if self.reporter else 0

    def heard(self, info: signal.struct_siginfo) -> None:
        with optional("a signal could not be noted"):
            self._signals.received(info)

    def start(self) -> None:
        self._thread.start()

    def finish(self, wait_status: int) -> None:
        self._signals.flush()
        self._status = wait_status
        self._ended.set()
        if self._feed:
            self._feed.stop()
        # A job that succeeded before the first sample leaves nothing to explain, and need not wait.
        if self._thread.is_alive() and (wait_status or self.peak or self._options.record):
            self._thread.join(VERDICT_SECONDS)
        self._abandoned = True

    def finish_notifying(self) -> None:
        """Give the last `--on-finding` commands a moment, since a scheduler ends them with the job."""
        if self._notifier:
            from jobtop.automation.notify import FINISH_SECONDS

            self._notifier.finish(FINISH_SECONDS)

    def _watch_or_report(self) -> None:
        try:
            self._watch()
        except Exception as error:  # noqa: BLE001
            cause = str(error) or type(error).__name__
            if not self._ended.is_set():
                say(f"monitoring has stopped, and the job goes on: {cause}")
            elif not self._abandoned:
                say(f"the job's end could not be examined: {cause}")

    def _watch(self) -> None:
        from jobtop.live import LiveFeed, Scope
        from jobtop.run.reporter import Reporter

        job, before = (
            Procfs().stat(self._supervisor.pid).id,
            self._memory_limit.cgroup if self._memory_limit else None,
        )
        scope = Scope(attach=job, limit=self._options.limit, adopted=True, cgroup_before=before)
        reporter = self.reporter = Reporter(self._config, scope, self._options.record, say)
        self._signals.in_use = lambda: reporter.in_use
        self._signals.keep_with(reporter.note)
        with contextlib.closing(reporter), LiveFeed(self._config, scope) as feed:
            self._feed = feed
            if self._ended.is_set():  # `finish` came before there was a feed to stop
                feed.stop()
            feed.subscribe(reporter.add)
            feed.sampler.bystanders = self._supervisor.bystanders
            feed.sampler.listen_to(self._python_exits)
            if self._memory_limit and before:
                feed.sampler.started_in(before, self._memory_limit.usage)
            self._automate(feed)
            feed.run(self._max_wait, skip_errors=_TRANSIENT)
            feed.sampler.exited(self._status)
            feed.tick()
            feed.sampler.reaped(self._supervisor.reap())  # only now, since a zombie can still be read
            feed.tick()
            if self.auto_gc:
                self.auto_gc.wait(1)
            if self._auto_save:
                self._auto_save.wait(1)

    def _automate(self, feed: "LiveFeed") -> None:
        from jobtop.automation.notify import Notifier
        from jobtop.run.findings import FindingLog

        self._notifier = Notifier(None)
        with optional("no command is run for findings"):
            self._notifier = Notifier(self._config.on_finding)
        self._supervisor.helper_sessions = self._notifier.sessions
        feed.subscribe(FindingLog(self._notifier, say).add)
        if self._options.auto_gc:
            from jobtop.automation.auto_gc import AutoGc

            self.auto_gc = AutoGc(feed, self._config.gc.auto_percent, say)
        if self._options.save_signal:
            from jobtop.automation.auto_save import AutoSave

            self._auto_save = AutoSave(feed, self._options.save_signal, self._options.save_before, say)
        feed.subscribe(self._offer)

    def _offer(self, _: Sample, snapshot: Snapshot) -> None:
        for automation in self._auto_save, self.auto_gc:
            if automation and not self._ended.is_set():
                automation.offer(snapshot)

    def _max_wait(self) -> float:
        return min(each.max_wait() for each in (self._signals, self._auto_save, self.auto_gc) if each)
