"""One remote host: keeps a connection to it, tracks its state, and makes calls on it."""

import contextlib
import itertools
import random
import re
import shlex
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from jobtop.actions.kill import ZombieError
from jobtop.analysis.history import History
from jobtop.errors import BadInputError, RefusedError
from jobtop.masking import mask
from jobtop.remote import protocol
from jobtop.remote.connection import NO_LOGIN, Connection, ConnectionLostError
from jobtop.remote.rpc import ApplyAction, Call
from jobtop.remote.summary import Summary
from jobtop.remote.transports import Transport
from jobtop.units import MINUTE, format_duration

TIMEOUT_SECONDS = 30  # for a remote jobtop to start, and then between its messages
SLACK_SECONDS = 2  # for the network and a busy machine, before a tick counts as overdue
FIRST_WAIT, STABLE_SECONDS = 1.0, MINUTE
LOGIN_WAIT = 10 * MINUTE  # sites ban an address that fails to log in five times in ten minutes
_SUGGESTED = re.compile(r"(^|`|: )jobtop(?= (?:kill|gc|reset|why) (?!--hook))")

T = TypeVar("T")


class UnreachableError(BadInputError):
    """The call never left this machine."""


class LostAnswerError(BadInputError):
    """The call was sent, and its result is unknown."""


class Host:
    """A remote host. Its own thread writes the public fields, and any thread may read them."""

    def __init__(
        self, name: str, transport: Transport, start: protocol.Start, timeout: float = TIMEOUT_SECONDS
    ) -> None:
        self.name, self.start = name, start
        self.command_prefix = shlex.join(["jobtop", "--host", name, *mask(transport.options)])
        self.fault: ConnectionLostError | None = None  # until a later connection is ready
        self.retry_at: float | None = None  # like every time here, by this machine's monotonic clock
        self.version = self.banner = ""
        self.summary: Summary | None = None
        self.last_tick: float | None = None
        self.memory, self.gpu_memory, self.job_memory = History(), History(), History()
        self.tried = threading.Event()  # the first connection is ready, or has failed
        self._transport, self._timeout = transport, timeout
        self._interval = 1.0
        self._detail: protocol.Detail = "nothing"
        self._listener: Callable[[protocol.Tick], None] | None = None
        self._least: protocol.Detail = "summaries"  # while no listener wants more
        self._observer: Callable[[protocol.Tick], None] | None = None
        self._connection: Connection | None = None  # while it is ready
        self._waiting: dict[int, Future[protocol.Answer]] = {}
        self._numbers = itertools.count()
        self._lock = threading.RLock()
        self._closed, self._woken = threading.Event(), threading.Event()

    @property
    def connected(self) -> bool:
        return self._connection is not None

    def age(self) -> float | None:
        """Seconds since the last update, or None while the data is fresh."""
        if self.last_tick is None:
            return None
        age = time.monotonic() - self.last_tick
        return age if self.fault or age > 3 * self._interval + SLACK_SECONDS else None

    def with_host_option(self, advice: str) -> str:
        """Add `--host` to each suggested command, which would otherwise act on this machine."""
        return _SUGGESTED.sub(lambda match: match[1] + self.command_prefix, advice)

    def want(self, detail: protocol.Detail, listener: Callable[[protocol.Tick], None] | None = None) -> None:
        """Choose what the host sends, also after a reconnection. `listener` runs on the host's thread."""
        with self._lock:
            self._detail, self._listener = detail, listener
            if self._connection:
                self._connection.send(protocol.Want(detail))

    def observe(self, observer: Callable[[protocol.Tick], None]) -> None:
        """Have findings sent from now on, and give `observer` every tick, whoever else listens."""
        self._least, self._observer = "findings", observer
        self.want(self._least)

    def release(self, listener: Callable[[protocol.Tick], None]) -> None:
        """Go back to what the overview needs, unless another listener has taken over."""
        with self._lock:
            if self._listener is listener:
                self.want(self._least)

    def ask(self, call: Call, kind: type[T], seconds: float | None = None) -> T:
        """Make a call and wait for its result. It is sent once, and never again after a reconnection."""
        answer: Future[protocol.Answer] = Future()
        with self._lock:
            if not self._connection:
                raise UnreachableError(f"{self.name}: {self.fault or 'not connected yet'}")
            self._waiting[number := next(self._numbers)] = answer
            if isinstance(call, ApplyAction):
                self._connection.actions.add(number)
            self._connection.send(protocol.Ask(number, msgspec.to_builtins(call)))
        done = threading.Event()
        answer.add_done_callback(lambda _: done.set())
        if not done.wait(seconds and min(seconds, threading.TIMEOUT_MAX)):
            raise LostAnswerError(f"{self.name}: slow: no answer in {format_duration(seconds or 0)}")
        return self._value(answer.result(), kind)

    def run(self, delay: float, *, reconnect: bool) -> None:
        """Connect, and with `reconnect` keep reconnecting until the host is closed."""
        wait = FIRST_WAIT
        self._woken.wait(delay)
        while not self._closed.is_set():
            self._woken.clear()
            began, self.retry_at = time.monotonic(), None
            fault = self._connect()
            if not reconnect:
                return
            if (
                self.last_tick and self.last_tick - began > STABLE_SECONDS
            ):  # one that fails soon must still back off
                wait = FIRST_WAIT
            # Hosts that failed together must not all come back in the same instant.
            pause = (LOGIN_WAIT if fault.state == NO_LOGIN else wait) * random.uniform(0.8, 1.2)
            self.retry_at, wait = time.monotonic() + pause, min(2 * wait, self._transport.max_wait)
            self._woken.wait(0 if self._closed.is_set() else pause)

    def retry(self) -> None:
        if self.retry_at:
            self._woken.set()

    def close(self) -> None:
        self._closed.set()
        self._woken.set()
        if connection := self._connection:
            connection.hang_up()

    def _connect(self) -> ConnectionLostError:
        with contextlib.ExitStack() as stack:
            try:
                fault = self._exchange_messages(
                    stack.enter_context(contextlib.closing(Connection(self._transport, self.name)))
                )
            except ConnectionLostError as error:
                fault = error
            except protocol.ProtocolError as error:
                fault = self._protocol_fault(error)
            except Exception as error:  # noqa: BLE001 (shown on its row; a dead thread would leave callers waiting)
                fault = ConnectionLostError("failed", repr(error))
            self.fault = fault.with_traceback(None)  # whose frames would keep the connection's buffers
            with self._lock:
                self._connection, waiting, self._waiting = None, self._waiting, {}
            for answer in waiting.values():
                answer.set_exception(LostAnswerError(f"{self.name}: {fault}"))
            self._add_to_history(None)
            self.tried.set()
        return fault

    def _exchange_messages(self, connection: Connection) -> ConnectionLostError:
        self.version = ""
        last_received = last_sent = time.monotonic()
        for message in connection.messages():
            now = time.monotonic()
            if self._closed.is_set():
                break
            if message:
                self._receive(connection, message)
                last_received = time.monotonic()  # the listener may have taken long
            elif now - last_received > self._timeout:
                silence = f"no answer in {format_duration(self._timeout)}"
                return ConnectionLostError(
                    "slow", ", after: ".join(filter(None, (silence, connection.last_output())))
                )
            elif self.age():
                self._add_to_history(None)
            if self.connected and now - last_sent > protocol.BEAT_SECONDS:
                connection.send(protocol.Beat())
                last_sent = now
        return ConnectionLostError("disconnected", "jobtop is quitting")

    def _receive(self, connection: Connection, message: protocol.Message) -> None:
        match message:
            case protocol.Hello(number, version):
                self.version, self.banner = version[:40], connection.banner
                if number > protocol.PROTOCOL:
                    raise protocol.ProtocolError(
                        f"it speaks protocol {number}, and this one {protocol.PROTOCOL}"
                    )
                connection.send(self.start)
            case protocol.Ready(interval, attach):
                # By the next connection, a bare pid may be another process's.
                self.start, self._interval = replace(self.start, attach=attach), interval
                with self._lock:
                    self._connection = connection
                    connection.send(protocol.Want(self._detail))
                    if self._detail == "nothing":
                        self.fault = None
                self.tried.set()
            case protocol.Tick(summary):
                self.last_tick, self.fault = time.monotonic(), None
                if summary:
                    self.summary = summary
                    self._add_to_history(summary)
                elif self._least == "findings":  # before protocol 2, they came without a summary
                    self._least = "everything"
                    self.want(self._least, self._listener)
                for listener in filter(None, (self._observer, self._listener)):
                    listener(message)
            case protocol.Answer(number):
                with self._lock:
                    answer = self._waiting.pop(number, None)
                    connection.actions.discard(number)
                if answer:
                    answer.set_result(message)

    def _add_to_history(self, summary: Summary | None) -> None:
        """Add a summary to the sparklines' histories, or a gap if there is none."""
        now, share = time.monotonic(), summary.job_on_host(self.start.job) if summary else None
        self.memory.add(now, summary.memory_used if summary else None)
        self.gpu_memory.add(now, summary.gpu_used if summary else None)
        self.job_memory.add(now, share.memory if share else None)

    def _protocol_fault(self, error: protocol.ProtocolError) -> ConnectionLostError:
        if not self.version:
            return ConnectionLostError("not jobtop", str(error))
        if self.version == protocol.version():
            return ConnectionLostError("garbled", str(error))
        return ConnectionLostError(
            "another version", f"jobtop {self.version} there, {protocol.version()} here; {error}"
        )

    def _value(self, answer: protocol.Answer, kind: type[T]) -> T:
        if answer.error is None:
            try:
                return protocol.read(answer.value, kind)
            except protocol.ProtocolError as error:
                raise LostAnswerError(f"{self.name}: {self._protocol_fault(error)}") from None
        text = f"{self.name}: {self.with_host_option(str(answer.value))}"
        raise {
            "bad-input": BadInputError(text),
            "refused": RefusedError(text),
            "zombie": ZombieError(text, answer.parent),
            "failed": LostAnswerError(text),
        }[answer.error]
