"""The feed of this machine, and the one loop that schedules its ticks."""

import contextlib
import math
import os
import threading
import time
from collections.abc import Callable, Collection, Iterator
from queue import Empty, SimpleQueue
from types import TracebackType
from typing import TYPE_CHECKING, Any

from msgspec import Struct
from msgspec.structs import asdict

from jobtop.actions.base import OutcomeT, Plan, PlanT, Request
from jobtop.actions.gate import Gate
from jobtop.analysis.focus import in_focus
from jobtop.analysis.history import Histories
from jobtop.config import Config
from jobtop.errors import BadInputError, RefusedError
from jobtop.sample.process import ProcessId
from jobtop.sample.stacks import ProcessStacks
from jobtop.sample.tick import CgroupSample, MetadataFile, Sample
from jobtop.snapshot import Snapshot
from jobtop.sources.linux.procfs import Procfs

if TYPE_CHECKING:
    from jobtop.on_request import Core, Descriptors, Details, Figures, Threads
    from jobtop.pipeline import Pipeline
    from jobtop.sources.sampler import Sampler

CPU_SECONDS = 0.5  # CPU time moves in steps of 10 ms, so this gives CPU% to within 2 points

Subscriber = Callable[[Sample, Snapshot], object]


class Scope(Struct, frozen=True):
    """The part of the machine that a feed covers."""

    attach: ProcessId | None = None
    limit: int | None = None  # for the attached tree
    user: str | None = None
    adopted: bool = False  # jobtop is a subreaper, and its other children belong to the attached tree
    cgroup_before: CgroupSample | None = None  # jobtop's own, as it was before jobtop started that tree


class LiveFeed:
    """Samples this machine and acts on it.

    Sampling starts at `start`, on entering a `with` block, or at the first tick. Until then the feed has
    no thread, no child process and none of the analysis imported, so that `kill PID` is quick and works on
    a machine that has run out of tasks.
    """

    host_name: str | None = None
    command_prefix = "jobtop"

    def __init__(self, config: Config, scope: Scope | None = None, *, backfill: bool = False) -> None:
        """With `backfill`, the feed begins with the history of a running recorder, if there is one."""
        self.config, self.scope = config, (scope := scope or Scope())
        if scope.limit is not None and scope.attach is None:
            raise BadInputError("--limit is a limit for an attached tree; add --attach PID")
        self.histories = Histories()
        self._shown: Collection[int] | None = None
        self._backfill = backfill
        self._gate = Gate(config)
        self._pipeline: Pipeline | None = None
        self._subscribers: list[Subscriber] = []
        self._latest: Snapshot | None = None
        self._starting, self._ticking = threading.Lock(), threading.Lock()
        self._stopped = _StopEvent()
        self._closed = False

    def __enter__(self) -> "LiveFeed":
        self.start()
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self.close()

    @property
    def sampler(self) -> "Sampler":
        return self.start().sampler

    def start(self) -> "Pipeline":
        """Start the sources, unless they are running. Raises BadInputError if the scope's user is unknown."""
        with self._starting:
            if self._pipeline is None:
                from jobtop.pipeline import Pipeline

                self._pipeline = Pipeline(
                    self.config, self.histories, backfill=self._backfill, **asdict(self.scope)
                )
            return self._pipeline

    def subscribe(self, subscriber: Subscriber) -> None:
        """Call `subscriber` with each later sample and its snapshot, on the thread that ticks."""
        self._subscribers.append(subscriber)

    def set_shown(self, pids: Collection[int] | None) -> None:
        """Say which pids a screen shows, so that others may take turns on a busy node. None undoes that."""
        self._shown = pids

    def tick(self, wait: bool = False) -> Snapshot:
        """Sample now, and tell the subscribers. With `wait`, wait for the slow sources too."""
        try:
            with self._ticking:
                if self._closed and self._latest:
                    return self._latest
                shown, latest = None if wait or self.scope.attach else self._shown, self._latest
                self.sampler.focus(in_focus(latest, shown) if latest and shown is not None else None)
                for sample, snapshot in self.start().advance(wait):
                    self._latest = snapshot
                    for subscriber in self._subscribers:
                        subscriber(sample, snapshot)
                return snapshot
        finally:
            if self._closed:
                self.close()

    def snapshots(
        self, max_wait: Callable[[], float] = lambda: math.inf, skip_errors: Collection[int] = ()
    ) -> Iterator[Snapshot]:
        """The tick loop: tick at once and then at each interval, until the feed is stopped or closed.

        `max_wait` is asked after each tick, and can bring the next one forward. A tick that fails with an
        errno in `skip_errors` is skipped.
        """
        due, interval = time.monotonic(), self.config.interval
        while not self._closed:
            try:
                yield self.tick()
            except OSError as error:
                if error.errno not in skip_errors:
                    raise
            now = time.monotonic()
            # After a stall, go on from now: a burst of ticks would make CPU% meaningless.
            due = min(max(due + interval, now + interval / 2), now + max_wait())
            if self._stopped.wait(due - now):
                return

    def run(
        self, max_wait: Callable[[], float] = lambda: math.inf, skip_errors: Collection[int] = ()
    ) -> None:
        """Run the tick loop for the subscribers alone."""
        for _ in self.snapshots(max_wait, skip_errors):
            pass

    def stop(self) -> None:
        """End the tick loop after its current tick. Any thread, subscriber or signal handler may call it."""
        self._stopped.set()

    def warm_up(self) -> None:
        """Tick once, so that the next snapshot has GPUs and CPU%."""
        self.tick(wait=True)
        time.sleep(min(self.config.interval, CPU_SECONDS))

    def settled(self, seconds: float | None = None) -> Snapshot:
        if not (pipeline := self._pipeline):  # sample for this call alone: a kill may follow
            with LiveFeed(self.config, self.scope, backfill=self._backfill) as feed:
                return feed.settled(seconds)
        deadline = time.monotonic() + (CPU_SECONDS if seconds is None else seconds)
        for _ in self.snapshots():
            if (left := deadline - time.monotonic()) <= self.config.interval + CPU_SECONDS / 2:
                time.sleep(max(left, CPU_SECONDS / 2 if seconds is None else 0))
                break
        suspects, snapshot = pipeline.suspects, self.tick(wait=True)
        # A slow source may only now have shown who else could be an orphan.
        return snapshot if suspects >= pipeline.suspects else self.tick(wait=True)

    def find(self, pid: int, start_time: float | None = None) -> ProcessId:
        return Procfs().find(pid, start_time)

    def caller(self) -> str:
        from jobtop.sources.linux.users import user_name

        return user_name(os.getuid())

    def details(self, process: ProcessId) -> "Details":
        from jobtop.sources.process.details import read_details

        details = read_details(process)
        with self._ticking:
            return self.start().annotate(details, process, self._latest) if self._latest else details

    def stacks(self, processes: tuple[ProcessId, ...], seconds: float) -> tuple[ProcessStacks, ...]:
        from jobtop.actions.stacks import stacks_of

        return stacks_of(processes, seconds)

    def threads(self, process: ProcessId) -> "Threads":
        from jobtop.sources.process.listings import read_threads

        return read_threads(process)

    def descriptors(self, process: ProcessId) -> "Descriptors":
        from jobtop.sources.process.listings import read_descriptors

        return read_descriptors(process)

    def figures(self) -> "tuple[Figures, ...]":
        from jobtop.sources.process.listings import read_figures

        with self._ticking:
            processes = self.sampler.processes()
        return read_figures(processes)

    def cores(self) -> "tuple[Core, ...]":
        from jobtop.sources.linux.cores import read_cores

        return read_cores()

    def want_gpu_details(self) -> None:
        self.sampler.want_gpu_details()

    def admit(self, action: str) -> None:
        self._gate.admit(action)

    def refuse(self, action: str, reason: str, plan: Plan[Any] | None = None) -> RefusedError:
        return self._gate.refuse(action, reason, plan)

    def plan(self, request: Request[PlanT]) -> PlanT:
        return self._gate.plan(request)

    def apply(self, plan: Plan[OutcomeT]) -> OutcomeT:
        return self._gate.apply(plan)

    def watch_metadata(self, folder: str) -> None:
        self.start().watcher().add(folder)

    def metadata_log(self, path: str) -> tuple[str, ...]:
        return self.start().watcher().log(path)

    def metadata_near(self, processes: tuple[ProcessId, ...]) -> dict[str, tuple[MetadataFile, ...]]:
        if self._pipeline:
            return self._pipeline.watcher().near(processes)
        from jobtop.metadata.watcher import Watcher

        with contextlib.closing(Watcher(self.config)) as watcher:
            return watcher.near(processes)

    def close(self) -> None:
        """Stop the loop and the sources. It never waits: a tick that is under way closes them itself."""
        self._closed = True
        self.stop()
        if self._ticking.acquire(blocking=False):
            try:
                if self._pipeline:
                    self._pipeline.close()
            finally:
                self._ticking.release()


class _StopEvent:
    """An event that a signal handler may set. `threading.Event` could deadlock on its own lock there."""

    def __init__(self) -> None:
        self._tokens: SimpleQueue[None] = SimpleQueue()

    def set(self) -> None:
        self._tokens.put(None)

    def wait(self, seconds: float) -> bool:
        try:
            self._tokens.get(timeout=min(max(seconds, 0), threading.TIMEOUT_MAX))
        except Empty:
            return False
        self.set()  # it stays set for every other waiter
        return True
