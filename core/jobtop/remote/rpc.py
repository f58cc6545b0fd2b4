"""The calls that a client may make. The remote jobtop answers each from its own feed, through its own gate.

A call's tag on the wire is its class name unless it names another. Changing a tag needs a new PROTOCOL.
"""

import json
from typing import Any

import msgspec
from msgspec import Struct

from jobtop.actions.table import AnyPlan, AnyRequest
from jobtop.errors import RefusedError
from jobtop.feed import MachineFeed
from jobtop.remote import protocol
from jobtop.sample.process import ProcessId


class Call(Struct, frozen=True, tag=True):
    def answer(self, feed: MachineFeed) -> object:
        raise NotImplementedError


class Settled(Call, frozen=True):
    seconds: float | None

    def answer(self, feed: MachineFeed) -> object:
        return feed.settled(self.seconds)


class Find(Call, frozen=True):
    pid: int
    start_time: float | None

    def answer(self, feed: MachineFeed) -> object:
        return feed.find(self.pid, self.start_time)


class Caller(Call, frozen=True):
    def answer(self, feed: MachineFeed) -> object:
        return feed.caller()


class DetailsOf(Call, frozen=True):
    process: ProcessId

    def answer(self, feed: MachineFeed) -> object:
        return feed.details(self.process)


class StacksOf(Call, frozen=True):
    processes: tuple[ProcessId, ...]
    seconds: float

    def answer(self, feed: MachineFeed) -> object:
        return feed.stacks(self.processes, self.seconds)


class ThreadsOf(Call, frozen=True):
    process: ProcessId

    def answer(self, feed: MachineFeed) -> object:
        return feed.threads(self.process)


class DescriptorsOf(Call, frozen=True):
    process: ProcessId

    def answer(self, feed: MachineFeed) -> object:
        return feed.descriptors(self.process)


class AllFigures(Call, frozen=True):
    def answer(self, feed: MachineFeed) -> object:
        return feed.figures()


class Cores(Call, frozen=True):
    def answer(self, feed: MachineFeed) -> object:
        return feed.cores()


class MeasureUsage(Call, frozen=True):
    job: str | None
    seconds: float

    def answer(self, feed: MachineFeed) -> object:
        from jobtop.usage.measure import measure

        return measure(feed, self.job, self.seconds)


class WantGpuDetails(Call, frozen=True):
    def answer(self, feed: MachineFeed) -> None:
        feed.want_gpu_details()


class WatchMetadata(Call, frozen=True):
    folder: str

    def answer(self, feed: MachineFeed) -> None:
        feed.watch_metadata(self.folder)


class MetadataLog(Call, frozen=True):
    path: str

    def answer(self, feed: MachineFeed) -> object:
        return feed.metadata_log(self.path)


class MetadataNear(Call, frozen=True):
    processes: tuple[ProcessId, ...]

    def answer(self, feed: MachineFeed) -> object:
        return feed.metadata_near(self.processes)


class Admit(Call, frozen=True):
    action: str

    def answer(self, feed: MachineFeed) -> None:
        feed.admit(self.action)


class PlanAction(Call, frozen=True, tag="WorkOut"):
    request: AnyRequest

    def answer(self, feed: MachineFeed) -> object:
        return feed.plan(self.request)


class ApplyAction(Call, frozen=True, tag="CarryOut"):
    plan: AnyPlan

    def answer(self, feed: MachineFeed) -> object:
        return feed.apply(self.plan)


_KINDS = {kind.__struct_config__.tag: kind for kind in Call.__subclasses__()}


def decode_call(fields: dict[str, Any]) -> Call:
    """Decode a call exactly, or refuse it: a field that another version added may be what makes it safe."""
    try:
        call = protocol.read(fields, _KINDS[str(fields.get("type"))])
        if json.loads(json.dumps(msgspec.to_builtins(call))) == fields:
            return call
    except (KeyError, protocol.ProtocolError):
        pass
    raise RefusedError(
        f"its jobtop {protocol.version()} does not fully understand this; use one version on both"
    )
