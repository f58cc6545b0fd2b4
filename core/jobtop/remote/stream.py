"""The snapshots of many hosts, in one stream."""

import contextlib
import queue
from collections import Counter
from collections.abc import Iterator, Sequence

from jobtop.remote import protocol
from jobtop.remote.feed import follow
from jobtop.remote.host import Host
from jobtop.snapshot import Snapshot

POLL_SECONDS = 0.2


class Stream:
    """Merges the hosts' snapshots. With a count, it ends when each host has given that many or has failed."""

    def __init__(self, hosts: Sequence[Host], detail: protocol.Detail, count: int | None) -> None:
        self._due, self._count = {host.name: host for host in hosts}, count
        # Bounded, so that a slow reader makes the hosts skip ticks and does not fill memory here.
        self._snapshots: queue.Queue[Snapshot] = queue.Queue(len(hosts))
        self._closed = False
        for host in hosts:
            follow(host, detail, self._put)

    def __iter__(self) -> Iterator[Snapshot | str]:
        """Yield snapshots, and a sentence whenever a host fails in a new way or comes back."""
        given: Counter[str] = Counter()
        states: dict[str, str] = {}
        while self._due:
            with contextlib.suppress(queue.Empty):
                snapshot = self._snapshots.get(timeout=POLL_SECONDS)
                if (name := snapshot.host) in self._due:
                    yield snapshot
                    given[name] += 1
                    if given[name] == self._count:
                        self._due.pop(name).close()
            for name, host in list(self._due.items()):
                if (fault := host.fault) and states.get(name) != fault.state:
                    states[name] = fault.state
                    yield f"{name}: {fault}"
                    if self._count:
                        del self._due[name]
                elif not fault and name in states:
                    del states[name]
                    yield f"{name} is back"

    def close(self) -> None:
        self._closed = True

    def _put(self, snapshot: Snapshot, _: protocol.Tick) -> None:
        while not self._closed:
            with contextlib.suppress(queue.Full):
                self._snapshots.put(snapshot, timeout=POLL_SECONDS)
                return
