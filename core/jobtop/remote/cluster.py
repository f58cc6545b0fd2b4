"""The set of remote hosts, each on a thread of its own so that none holds up another."""

import contextlib
import queue
import resource
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from types import TracebackType
from typing import TypeVar

from jobtop.errors import BadInputError, RefusedError
from jobtop.remote import protocol
from jobtop.remote.feed import with_host_name
from jobtop.remote.host import TIMEOUT_SECONDS, Host
from jobtop.remote.rpc import Settled
from jobtop.remote.transports import Transport
from jobtop.snapshot import Snapshot

SPACING_SECONDS = 0.04  # between logins: a jump host's sshd drops them when over 10 are under way
STRAGGLER_SECONDS = 2  # how long an answer may wait so that hosts come out in the order given

T = TypeVar("T")
Settle = Callable[[float | None], Snapshot]  # samples one machine for this long
Survey = Callable[[Settle], Snapshot]  # takes one machine's snapshot, sampling as often as it needs


class Cluster:
    """A context manager that connects to the hosts. Leaving it ends every remote jobtop."""

    def __init__(
        self, names: Iterable[str], transport: Transport, start: protocol.Start, *, reconnect: bool
    ) -> None:
        self.hosts = [Host(name, transport, start) for name in names]
        self.job = start.job
        self._threads = [
            threading.Thread(
                target=host.run, args=(index * SPACING_SECONDS,), kwargs={"reconnect": reconnect}, daemon=True
            )
            for index, host in enumerate(self.hosts)
        ]

    def __enter__(self) -> "Cluster":
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        needed = 4 * len(self.hosts) + 256  # three pipes each, and more while it starts
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(needed, hard)), hard))
        try:
            for thread in self._threads:
                thread.start()
        except RuntimeError:
            self._close()
            raise BadInputError(
                f"{len(self.hosts)} hosts need more threads than `ulimit -u` allows"
            ) from None
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self._close()

    def survey(self, take: Survey) -> Iterator[Snapshot | str]:
        """Yield a snapshot from each host, or a sentence that says why there is none."""
        return self.ask_each(lambda host: take(partial(_settled, host)))

    def ask_each(self, call: Callable[[Host], T]) -> Iterator[T | str]:
        """Yield what `call` gets from each host, or a sentence that says why it got nothing."""
        answers: queue.SimpleQueue[tuple[int, T | str]] = queue.SimpleQueue()

        def ask(index: int, host: Host) -> None:
            host.tried.wait()
            try:
                answers.put((index, call(host)))
            except (BadInputError, RefusedError) as error:
                answers.put((index, str(error)))
            except Exception as error:  # noqa: BLE001 (a dead thread would leave the command waiting)
                answers.put((index, f"{host.name}: failed: {error!r}"))
            host.close()

        for numbered in enumerate(self.hosts):
            threading.Thread(target=ask, args=numbered, daemon=True).start()
        left = len(self.hosts)
        while left:
            batch = dict([answers.get()])
            deadline = time.monotonic() + STRAGGLER_SECONDS
            with contextlib.suppress(queue.Empty):
                while len(batch) < left:
                    batch.update([answers.get(timeout=max(deadline - time.monotonic(), 0))])
            left -= len(batch)
            yield from (batch[index] for index in sorted(batch))

    def _close(self) -> None:
        for host in self.hosts:
            host.close()
        for thread in filter(threading.Thread.is_alive, self._threads):
            thread.join()


def _settled(host: Host, seconds: float | None) -> Snapshot:
    return with_host_name(host.ask(Settled(seconds), Snapshot, (seconds or 0) + 2 * TIMEOUT_SECONDS), host)
