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


class Question(Struct, frozen=True, tag=True):
    def answer(self, feed: "LiveFeed") -> object:
        raise NotImplementedError


class Settled(Question, frozen=True):
    seconds: float | None

    def answer(self, feed: "LiveFeed") -> object:
        return feed.settled(self.seconds)


class Find(Question, frozen=True):
    pid: int
    start_time: float | None

    def answer(self, feed: "LiveFeed") -> object:
        from jobtop.sources.linux.procfs import Procfs

        return Procfs().find(self.pid, self.start_time)


class Caller(Question, frozen=True):
    def answer(self, feed: "LiveFeed") -> object:
        from jobtop.sources.linux.users import user_name

        return user_name(os.getuid())


class DetailsOf(Question, frozen=True):
    process: ProcessId

    def answer(self, feed: "LiveFeed") -> object:
        return feed.details(self.process)


class WatchMetadata(Question, frozen=True):
    folder: str

    def answer(self, feed: "LiveFeed") -> None:
        feed.watch_metadata(self.folder)


class MetadataLog(Question, frozen=True):
    path: str

    def answer(self, feed: "LiveFeed") -> object:
        return feed.metadata_log(self.path)


class MetadataNear(Question, frozen=True):
    processes: tuple[ProcessId, ...]

    def answer(self, feed: "LiveFeed") -> object:
        return feed.metadata_near(self.processes)


class Admit(Question, frozen=True):
    action: str

    def answer(self, feed: "LiveFeed") -> None:
        Gate(feed.config).admit(self.action)


class WorkOut(Question, frozen=True):
    request: KillRequest | GcRequest | ResetRequest

    def answer(self, feed: "LiveFeed") -> object:
        request: Any = self.request
        return feed.plan(request)


class CarryOut(Question, frozen=True):
    plan: KillPlan | GcPlan | ResetPlan

    def answer(self, feed: "LiveFeed") -> object:
        plan: Any = self.plan
        return feed.apply(plan)


_KINDS = {kind.__name__: kind for kind in Question.__subclasses__()}


def understood(fields: dict[str, Any]) -> Question:
    """Field for field: one that another version added to an action may be what makes it safe."""
    try:
        question = protocol.read(fields, _KINDS[str(fields.get("type"))])
        if json.loads(json.dumps(msgspec.to_builtins(question))) == fields:
            return question
    except (KeyError, protocol.WireError):
        pass
    raise RefusedError(
        f"its jobtop {protocol.version()} does not fully understand this; use one version on both"
    )
