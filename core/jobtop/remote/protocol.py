"""The messages between a client and a remote jobtop: one JSON object a line.

The remote jobtop speaks first, so that nothing is typed at a password prompt. Other lines, such as a login
banner, may come at any time. Unknown fields and kinds of message are ignored, so adding one needs no new
PROTOCOL. Changing what one means does, and so does a new value of a Literal, such as a kind of finding.
A client refuses a higher number than its own.
"""

import functools
import json
import os
from importlib import metadata
from typing import Any, Literal, TypeVar

import msgspec
from msgspec import Struct

from jobtop.remote.delta import Delta, HistoryDump
from jobtop.remote.summary import Summary
from jobtop.sample.process import ProcessId
from jobtop.units import MIB, format_size

PROTOCOL = 2
BEAT_SECONDS = 5  # each side speaks at least this often
MAX_LINE = 32 * MIB  # a snapshot of 50,000 processes fits
MAX_NUMBER = 1e30  # past any size or time, and short of what overflows in sums
_MARK = b'{"jobtop":"'

T = TypeVar("T")
Detail = Literal["nothing", "summaries", "findings", "snapshots", "everything"]


class ProtocolError(Exception):
    """The other side said something that cannot be understood."""


class Message(Struct, frozen=True, tag=True, tag_field="jobtop", omit_defaults=True):
    pass


class Beat(Message, frozen=True):
    """A heartbeat, from either side."""


class Hello(Message, frozen=True):
    """The remote jobtop's first message. It is the same in every version of the protocol."""

    protocol: int
    version: str


class Start(Message, frozen=True):
    """The client's first message, with the options that it was given."""

    attach: tuple[int, float | None] | None = None
    limit: int | None = None
    user: str | None = None
    interval: float | None = None
    metadata: tuple[str, ...] = ()
    read_only: bool = False
    job: str | None = None  # the one that summaries must include
    folders: tuple[str, ...] = ()  # added to `metadata` on an earlier connection, and perhaps gone by now


class Ready(Message, frozen=True):
    interval: float
    attach: ProcessId | None = None


class Want(Message, frozen=True):
    """What the remote jobtop should send on each tick.

    "findings" comes with summaries, and "everything" is summaries, snapshots and history.
    """

    detail: Detail


class Tick(Message, frozen=True):
    summary: Summary | None = None
    delta: Delta | None = None
    history: HistoryDump | None = msgspec.field(default=None, name="past")


class Ask(Message, frozen=True):
    id: int
    # It is decoded on its own, so that one that is not understood still gets an answer.
    call: dict[str, Any] = msgspec.field(name="question")


class Answer(Message, frozen=True):
    id: int
    value: Any = None
    error: Literal["bad-input", "refused", "zombie", "failed"] | None = None  # then `value` is its text
    parent: ProcessId | None = None  # of the zombie


_KINDS = {kind.__name__: kind for kind in Message.__subclasses__()}


@functools.cache
def version() -> str:
    return metadata.version("jobtop")


def encode(message: Message) -> bytes:
    # msgspec's own JSON refuses the lone surrogates that stand for a file name's undecodable bytes.
    return json.dumps(msgspec.to_builtins(message), separators=(",", ":")).encode() + b"\n"


def decode(line: bytes) -> Message | None:
    """The message on a line, or None if the line is not jobtop's. An unknown kind counts as a heartbeat."""
    if (start := line.find(_MARK)) < 0:
        return None
    try:
        fields = _JSON.decode(line[start:].decode())
    except (ValueError, RecursionError) as error:
        raise ProtocolError(f"a line is not JSON: {error}") from None
    kind = _KINDS.get(str(fields["jobtop"]))
    return read(fields, kind) if kind else Beat()


def read(value: object, kind: type[T]) -> T:
    try:
        return msgspec.convert(value, kind)
    except (ValueError, RecursionError) as error:
        raise ProtocolError(str(error)) from None


class Lines:
    """Cuts what arrives on a pipe into lines."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        self.unfinished = bytearray()

    def read(self) -> list[bytes] | None:
        """The lines that one read completes, or None at the end of the input."""
        if not (data := os.read(self.descriptor, 1 << 16)):
            return None
        *lines, rest = data.split(b"\n")
        if lines:
            lines[0], self.unfinished = bytes(self.unfinished) + lines[0], bytearray()
        self.unfinished += rest
        if len(self.unfinished) > MAX_LINE:
            raise ProtocolError(f"a line is longer than {format_size(MAX_LINE)}")
        return lines


def _bounded(kind: type[int] | type[float], text: str) -> float:
    if not abs(number := kind(text)) < MAX_NUMBER:
        raise ValueError(f"{text[:40]} is out of range")
    return number


_float = functools.partial(_bounded, float)
_JSON = json.JSONDecoder(
    parse_int=functools.partial(_bounded, int), parse_float=_float, parse_constant=_float
)
