"""What a viewer may ask of a far side. Each question has its answer there, through that side's own gate."""

import json
import os
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec import Struct

from jobtop.actions.gate import Gate
from jobtop.actions.gc import GcOutcome, GcPlan, GcRequest
from jobtop.actions.kill import KillOutcome, KillPlan, KillRequest
from jobtop.actions.reset import ResetOutcome, ResetPlan, ResetRequest
from jobtop.errors import RefusedError
from jobtop.remote import protocol
from jobtop.sample import ProcessId

if TYPE_CHECKING:
    from jobtop.live import LiveFeed

NEXT_STEP: dict[type, type] = {
    KillRequest: KillPlan,
    KillPlan: KillOutcome,
    GcRequest: GcPlan,
    GcPlan: GcOutcome,
    ResetRequest: ResetPlan,
    ResetPlan: ResetOutcome,
}


class Call(Struct, frozen=True, tag=True):
    def answer(self, feed: "LiveFeed") -> object:
        raise NotImplementedError


class Settled(Call, frozen=True):
    seconds: float | None

    def answer(self, feed: "LiveFeed") -> object:
        return feed.settled(self.seconds)


class Find(Call, frozen=True):
    pid: int
    start_time: float | None

    def answer(self, feed: "LiveFeed") -> object:
        from jobtop.sources.linux.procfs import Procfs

        return Procfs().find(self.pid, self.start_time)


class Caller(Call, frozen=True):
    def answer(self, feed: "LiveFeed") -> object:
        from jobtop.sources.linux.users import user_name

        return user_name(os.getuid())


class DetailsOf(Call, frozen=True):
    process: ProcessId

    def answer(self, feed: "LiveFeed") -> object:
        return feed.details(self.process)


class WatchMetadata(Call, frozen=True):
    folder: str

    def answer(self, feed: "LiveFeed") -> None:
        feed.watch_metadata(self.folder)


class MetadataLog(Call, frozen=True):
    path: str

    def answer(self, feed: "LiveFeed") -> object:
        return feed.metadata_log(self.path)


class MetadataNear(Call, frozen=True):
    processes: tuple[ProcessId, ...]

    def answer(self, feed: "LiveFeed") -> object:
        return feed.metadata_near(self.processes)


class Admit(Call, frozen=True):
    action: str

    def answer(self, feed: "LiveFeed") -> None:
        Gate(feed.config).admit(self.action)


class WorkOut(Call, frozen=True):
    request: KillRequest | GcRequest | ResetRequest

    def answer(self, feed: "LiveFeed") -> object:
        request: Any = self.request
        return feed.plan(request)


class CarryOut(Call, frozen=True):
    plan: KillPlan | GcPlan | ResetPlan

    def answer(self, feed: "LiveFeed") -> object:
        plan: Any = self.plan
        return feed.apply(plan)


_KINDS = {kind.__name__: kind for kind in Call.__subclasses__()}


def understood(fields: dict[str, Any]) -> Call:
    """Field for field: one that another version added to an action may be what makes it safe."""
    try:
        call = protocol.read(fields, _KINDS[str(fields.get("type"))])
        if json.loads(json.dumps(msgspec.to_builtins(call))) == fields:
            return call
    except (KeyError, protocol.ProtocolError):
        pass
    raise RefusedError(
        f"its jobtop {protocol.version()} does not fully understand this; use one version on both"
    )
