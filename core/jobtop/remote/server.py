"""The remote jobtop: serves one client on standard input and output, and ends when that client goes."""

import contextlib
import os
import queue
import select
import threading
import traceback
from collections.abc import Callable, Iterator

from msgspec.structs import replace

from jobtop.actions.finishing import Confirmed, finishing
from jobtop.actions.kill import ZombieError
from jobtop.errors import BadInputError, RefusedError
from jobtop.live import LiveFeed
from jobtop.remote import protocol
from jobtop.remote.delta import difference, dump_histories
from jobtop.remote.rpc import ApplyAction, Call, decode_call
from jobtop.remote.summary import summarise
from jobtop.snapshot import Snapshot

SILENCE_SECONDS = 60  # a cut network closes no pipe, so silence is the only sign of it
ANSWER_SECONDS = 1  # for an outcome to be sent before this process may end


def serve(make_feed: Callable[[protocol.Start], LiveFeed], silence: float = SILENCE_SECONDS) -> None:
    if os.isatty(0):
        raise BadInputError("--serve talks through a pipe; remove -t from the --via or ssh command")
    _write(protocol.Hello(protocol.PROTOCOL, protocol.version()))
    messages = _receive(silence)
    start = next(messages, None)
    if not isinstance(start, protocol.Start):
        raise BadInputError(
            "nothing came from the client; the transport must pass on standard input, as -i does"
        )
    with make_feed(start) as feed, finishing():
        for folder in start.folders:
            with contextlib.suppress(BadInputError):
                feed.watch_metadata(folder)
        _write(protocol.Ready(float(feed.config.interval), feed.scope.attach))
        _Server(feed, start.job).run(messages)


class _Server:
    """Answers a client. The main thread only reads, so that nothing that blocks keeps this process alive."""

    def __init__(self, feed: LiveFeed, job: str | None) -> None:
        self._feed, self._job = feed, job
        # None is a tick, and an event is set once all before it has been sent.
        self._outbox: queue.SimpleQueue[protocol.Answer | protocol.Want | threading.Event | None] = (
            queue.SimpleQueue()
        )
        self._latest: Snapshot | None = None
        self._ticking = False

    def run(self, messages: Iterator[protocol.Message]) -> None:
        _start_thread(self._send)
        for message in messages:
            if isinstance(message, protocol.Ask):
                self._start_call(message)
            elif isinstance(message, protocol.Want):
                self._outbox.put(message)
                if message.detail != "nothing" and not self._ticking:
                    self._ticking = True
                    _start_thread(self._tick)

    def _start_call(self, ask: protocol.Ask) -> None:
        try:
            call = decode_call(ask.call)
        except RefusedError as refusal:
            self._outbox.put(protocol.Answer(ask.id, str(refusal), "refused"))
            return
        confirmed = Confirmed(call.plan) if isinstance(call, ApplyAction) else None

        def answer() -> None:
            self._outbox.put(self._answer(ask.id, call))
            if confirmed:
                self._outbox.put(sent := threading.Event())
                sent.wait(ANSWER_SECONDS)
                confirmed.end()

        try:
            threading.Thread(target=answer, daemon=True).start()
        except RuntimeError:  # a runaway forker has used up the tasks, and this may be its kill
            answer()

    def _answer(self, number: int, call: Call) -> protocol.Answer:
        try:
            return protocol.Answer(number, call.answer(self._feed))
        except ZombieError as error:
            return protocol.Answer(number, str(error), "zombie", error.parent)
        except RefusedError as error:
            return protocol.Answer(number, str(error), "refused")
        except BadInputError as error:
            return protocol.Answer(number, str(error), "bad-input")
        except Exception as error:  # noqa: BLE001 (raised again in the client, which would wait for ever)
            return protocol.Answer(number, repr(error), "failed")

    def _tick(self) -> None:
        self._feed.warm_up()
        for snapshot in self._feed.snapshots():
            self._latest = snapshot
            self._outbox.put(None)

    def _send(self) -> None:
        """Write answers, ticks and heartbeats. A slow client gets the latest snapshot, and no backlog."""
        detail: protocol.Detail = "nothing"
        sent: Snapshot | None = None
        while True:
            try:
                item = self._outbox.get(timeout=protocol.BEAT_SECONDS)
            except queue.Empty:
                _write(protocol.Beat())
                continue
            if isinstance(item, protocol.Answer):
                _write(item)
                continue
            if isinstance(item, threading.Event):
                item.set()
                continue
            if item:
                detail, sent = item.detail, None
            if (latest := self._latest) and latest is not sent and detail != "nothing":
                _write(self._tick_message(detail, sent, latest))
                sent = latest

    def _tick_message(
        self, detail: protocol.Detail, before: Snapshot | None, after: Snapshot
    ) -> protocol.Tick:
        summary = None if detail == "snapshots" else summarise(after, self._job)
        if detail == "findings":
            before, after = None, replace(after, processes=(), jobs=(), metadata=())
        return protocol.Tick(
            summary=summary,
            delta=None if detail == "summaries" else difference(before, after),
            history=dump_histories(self._feed.histories, after)
            if detail == "everything" and not before
            else None,
        )


def _start_thread(work: Callable[[], None]) -> None:
    """Run `work` on a thread. A failure ends the connection, so that the client shows it and reconnects."""

    def run() -> None:
        try:
            work()
        except BrokenPipeError:
            return  # the client has gone, which the main thread finds too
        except Exception:  # noqa: BLE001
            traceback.print_exc()
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)

    threading.Thread(target=run, daemon=True).start()


def _receive(silence: float) -> Iterator[protocol.Message]:
    lines = protocol.Lines(0)
    try:
        while select.select([0], [], [], silence)[0] and (complete := lines.read()) is not None:
            yield from filter(None, map(protocol.decode, complete))
    except protocol.ProtocolError as error:
        raise BadInputError(f"the client cannot be understood: {error}") from None


def _write(message: protocol.Message) -> None:
    """Write without `sys.stdout`, whose lock a blocked thread would still hold when Python exits."""
    data = memoryview(protocol.encode(message))
    while data:
        data = data[os.write(1, data) :]
