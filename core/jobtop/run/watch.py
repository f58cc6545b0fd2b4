"""Monitors the job on a thread of its own, so that no failure or hang here can touch it."""

import math
import threading
from dataclasses import dataclass
from typing import TYPE_CHECKING

from msgspec.structs import replace

from jobtop.config import Config
from jobtop.run.messages import optional, say
from jobtop.run.supervisor import Supervisor
from jobtop.snapshot import Ending, Snapshot
from jobtop.sources.procfs import Procfs

if TYPE_CHECKING:
    from jobtop.actions.gc.auto import AutoGc

LAST_LOOK = 10.0  # seconds for which the job's exit status may wait for the verdict


@dataclass(frozen=True)
class WatchOptions:
    limit: int | None = None
    auto_gc: bool = False


class Watch:
    def __init__(self, supervisor: Supervisor, config: Config, options: WatchOptions) -> None:
        self._supervisor, self._options = supervisor, options
        self._config = replace(config, read_only=False)  # its own children are run's to look after
        self._thread = threading.Thread(target=self._guarded, name="watch", daemon=True)
        self._ended = threading.Event()
        self._status = 0
        self.peak: int | None = None
        self.auto_gc: AutoGc | None = None
        self.ending: Ending | None = None

    def start(self) -> None:
        self._thread.start()

    def finish(self, wait_status: int) -> None:
        self._status = wait_status
        self._ended.set()
        # A job that succeeded before the first sample leaves nothing to explain, and need not wait.
        if self._thread.is_alive() and (wait_status or self.peak is not None):
            self._thread.join(LAST_LOOK)

    def _guarded(self) -> None:
        with optional("monitoring has stopped, and the job goes on"):
            self._watch()

    def _watch(self) -> None:
        from jobtop.live import LiveFeed, Scope

        job = Procfs().stat(self._supervisor.pid).id
        with LiveFeed(self._config, Scope(attach=job, limit=self._options.limit, adopted=True)) as feed:
            if self._options.auto_gc:
                from jobtop.actions.gc.auto import AutoGc

                self.auto_gc = AutoGc(feed, self._config.gc.auto_percent, say)
            while True:
                feed.sampler.bystanders = self._supervisor.bystanders()
                self._take(feed.tick())
                pause = min(self._config.interval, self.auto_gc.next_look() if self.auto_gc else math.inf)
                if self._ended.wait(pause):
                    break
            feed.sampler.exited(self._status)
            self.ending = feed.tick().ending
            if self.auto_gc:
                self.auto_gc.wait(1)

    def _take(self, snapshot: Snapshot) -> None:
        self.peak = max(self.peak or 0, sum(job.memory for job in snapshot.jobs))
        if self.auto_gc:
            self.auto_gc.offer(snapshot)
