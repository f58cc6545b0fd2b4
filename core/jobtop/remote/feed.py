"""The feed of another machine."""

import threading
from collections.abc import Callable, Iterator
from typing import Any

from msgspec.structs import replace

from jobtop.actions.base import OutcomeT, Plan, PlanT, Request
from jobtop.analysis.history import Histories
from jobtop.config import Config
from jobtop.errors import RefusedError
from jobtop.masking.stored import masked_snapshot
from jobtop.on_request import Core, Descriptors, Details, Figures, Threads
from jobtop.remote import protocol, rpc
from jobtop.remote.delta import histories_from, patched
from jobtop.remote.gate import RemoteGate
from jobtop.remote.host import Host
from jobtop.sample.process import ProcessId
from jobtop.sample.stacks import ProcessStacks
from jobtop.sample.tick import MetadataFile
from jobtop.snapshot import Snapshot

STACK_WAIT = 120  # seconds; a host that hangs must not keep the stacks of the others from being shown


def with_host_name(snapshot: Snapshot, host: Host) -> Snapshot:
    """The snapshot under the name that the user gave the host, since two hosts may have one hostname."""
    return replace(
        snapshot,
        host=host.name,
        read_only=snapshot.read_only or host.start.read_only,
        findings=tuple(replace(it, remedy=host.with_host_option(it.remedy)) for it in snapshot.findings),
    )


def follow(
    host: Host, detail: protocol.Detail, show: Callable[[Snapshot, protocol.Tick], None]
) -> Callable[[], None]:
    """Call `show` with each snapshot, on the host's thread. Returns a function that stops this."""
    receive = receiver(host, show, with_history=detail == "everything")
    host.want(detail, receive)
    return lambda: host.release(receive)


def receiver(
    host: Host, show: Callable[[Snapshot, protocol.Tick], object], *, with_history: bool = False
) -> Callable[[protocol.Tick], None]:
    """A function that takes the host's ticks, and calls `show` with the snapshot of each."""
    latest: Snapshot | None = None

    def receive(tick: protocol.Tick) -> None:
        nonlocal latest
        if tick.delta and tick.delta.whole and (tick.history is not None or not with_history):
            latest = masked_snapshot(tick.delta.changed)  # an earlier remote jobtop masks less
        elif tick.delta and not tick.delta.whole and latest:
            latest = patched(latest, replace(tick.delta, changed=masked_snapshot(tick.delta.changed)))
        else:
            return  # it was on its way before this was asked for
        show(with_host_name(latest, host), tick)

    return receive


class RemoteFeed:
    """The feed of one remote host. After a lost connection it goes on with the next."""

    def __init__(self, config: Config, host: Host, *, streaming: bool = True) -> None:
        """Without `streaming`, the host sends no ticks and only answers calls, as a command needs."""
        self.host, self.host_name, self.command_prefix = host, host.name, host.command_prefix
        self.histories = Histories()
        self._gate = RemoteGate(config, host)
        self._latest: Snapshot | None = None
        self._updated = threading.Event()
        self._closed = False
        self._release = follow(host, "everything", self._add) if streaming else lambda: None

    def snapshots(self) -> Iterator[Snapshot]:
        while self._updated.wait():
            self._updated.clear()
            if self._closed:
                return
            if self._latest:
                yield self._latest

    def settled(self, seconds: float | None = None) -> Snapshot:
        return with_host_name(self.host.ask(rpc.Settled(seconds), Snapshot), self.host)

    def find(self, pid: int, start_time: float | None = None) -> ProcessId:
        return self.host.ask(rpc.Find(pid, start_time), ProcessId)

    def caller(self) -> str:
        return self.host.ask(rpc.Caller(), str)

    def details(self, process: ProcessId) -> Details:
        return self.host.ask(rpc.DetailsOf(process), Details)

    def stacks(self, processes: tuple[ProcessId, ...], seconds: float) -> tuple[ProcessStacks, ...]:
        return self.host.ask(
            rpc.StacksOf(processes, seconds), tuple[ProcessStacks, ...], seconds + STACK_WAIT
        )

    def threads(self, process: ProcessId) -> Threads:
        return self.host.ask(rpc.ThreadsOf(process), Threads)

    def descriptors(self, process: ProcessId) -> Descriptors:
        return self.host.ask(rpc.DescriptorsOf(process), Descriptors)

    def figures(self) -> tuple[Figures, ...]:
        return self.host.ask(rpc.AllFigures(), tuple[Figures, ...])

    def cores(self) -> tuple[Core, ...]:
        return self.host.ask(rpc.Cores(), tuple[Core, ...])

    def want_gpu_details(self) -> None:
        self.host.ask(rpc.WantGpuDetails(), type(None))

    def admit(self, action: str) -> None:
        self._gate.admit(action)

    def refuse(self, action: str, reason: str, plan: Plan[Any] | None = None) -> RefusedError:
        return self._gate.refuse(action, reason, plan)

    def plan(self, request: Request[PlanT]) -> PlanT:
        return self._gate.plan(request)

    def apply(self, plan: Plan[OutcomeT]) -> OutcomeT:
        return self._gate.apply(plan)

    def watch_metadata(self, folder: str) -> None:
        self.host.ask(rpc.WatchMetadata(folder), type(None))
        self.host.start = replace(self.host.start, folders=(*self.host.start.folders, folder))

    def metadata_log(self, path: str) -> tuple[str, ...]:
        return self.host.ask(rpc.MetadataLog(path), tuple[str, ...])

    def metadata_near(self, processes: tuple[ProcessId, ...]) -> dict[str, tuple[MetadataFile, ...]]:
        return self.host.ask(rpc.MetadataNear(processes), dict[str, tuple[MetadataFile, ...]])

    def close(self) -> None:
        self._closed = True
        self._updated.set()
        self._release()

    def _add(self, snapshot: Snapshot, tick: protocol.Tick) -> None:
        if tick.history is None:
            self.histories.add(snapshot)
        else:
            self.histories = histories_from(snapshot, tick.history)
        self._latest = snapshot
        self._updated.set()
