"""One run of a transport: the local process that carries messages to and from a remote jobtop."""

import contextlib
import os
import re
import select
import signal
import subprocess
import threading
import time
from collections import deque
from collections.abc import Iterator

from jobtop.masking import mask_text
from jobtop.remote import protocol
from jobtop.remote.transports import Transport
from jobtop.text import printable

NO_LOGIN = "needs a password or key"
POLL_SECONDS = 0.5
EXIT_SECONDS = 2  # for a remote jobtop to end by itself, and again for the transport to obey SIGTERM
NOT_FOUND = 127  # a shell's exit status
MAX_NOISE_WIDTH = 300  # characters of one line that are shown
MAX_NOISE_LINES = 10_000  # in a row; more is no banner, and reading it would starve the other hosts

_PROMPT = re.compile(rb"(password|passphrase|passcode|verification code)[^\n]{0,200}:\s*$", re.IGNORECASE)
_DENIED = re.compile(r"Permission denied \(|Too many authentication failures")
_TOO_OLD = re.compile(r"No such (option|command)\W+(serve|watch)")
_ECHOES = re.compile(r"srun: error: \S+: task 0|command terminated with exit code")  # they follow the cause


class ConnectionLostError(Exception):
    """Why a host cannot be reached: a short state, then the evidence."""

    def __init__(self, state: str, evidence: str) -> None:
        super().__init__(f"{state}: {evidence}")
        self.state = state


class Connection:
    def __init__(self, transport: Transport, host: str) -> None:
        try:
            # In a session of its own it has no terminal to prompt on, and Ctrl-C does not reach it.
            self._process = subprocess.Popen(
                transport.command(host),
                env={**(transport.environment or os.environ), "SSH_ASKPASS_REQUIRE": "never"},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                bufsize=0,
                start_new_session=True,
            )
        except OSError as error:
            raise ConnectionLostError("down", f"the transport did not start: {error.strerror}") from None
        assert self._process.stdin and self._process.stdout and self._process.stderr
        self._input = self._process.stdin
        self._output = protocol.Lines(self._process.stdout.fileno())
        self._errors = protocol.Lines(self._process.stderr.fileno())
        os.set_blocking(self._input.fileno(), False)
        self._unsent = bytearray()
        self._sending = threading.Lock()
        self._noise: deque[str] = deque(maxlen=4)
        self._greeted = False
        self.actions: set[int] = set()  # the ids of the calls that sent an action, until they are answered
        self.banner = ""  # the first line that came before the remote jobtop's own

    def send(self, message: protocol.Message | None = None) -> None:
        """Send a message from any thread, without blocking. What does not fit in the pipe goes later."""
        with self._sending, contextlib.suppress(BlockingIOError, BrokenPipeError):
            if not self._input.closed:
                self._unsent += protocol.encode(message) if message else b""
                del self._unsent[: os.write(self._input.fileno(), self._unsent)]

    def hang_up(self) -> None:
        """Close the remote jobtop's input, which ends it. Any thread may call it."""
        with self._sending:
            self._input.close()
            self._unsent.clear()

    def messages(self) -> Iterator[protocol.Message | None]:
        """Yield each message, and None in each pause for timeouts. It ends with ConnectionLostError."""
        poll, pipes = select.poll(), {lines.descriptor: lines for lines in (self._output, self._errors)}
        for descriptor in pipes:
            poll.register(descriptor, select.POLLIN)
        noise = 0
        while True:
            ready = poll.poll(10 if self._unsent else 1000 * POLL_SECONDS)
            if self._unsent:
                self.send()
            if not ready:
                self._check_transport()
            for descriptor, _ in ready:
                if (lines := pipes[descriptor].read()) is None:
                    if descriptor == self._output.descriptor:
                        raise self._cause()
                    poll.unregister(descriptor)
                for line in lines or ():
                    if descriptor == self._output.descriptor and (message := protocol.decode(line)):
                        self._greeted, noise = True, 0
                        self._noise.clear()  # what came before cannot be the cause of a later end
                        yield message
                    elif (noise := noise + 1) > MAX_NOISE_LINES:
                        raise ConnectionLostError(
                            "not jobtop", f"it prints without end: {self.last_output()}"
                        )
                    else:
                        self._add_noise(line, is_output=descriptor == self._output.descriptor)
            yield None

    def last_output(self) -> str:
        unfinished = [_text(lines.unfinished) for lines in (self._output, self._errors)]
        return next((text for text in reversed([*self._noise, *unfinished]) if text), "")

    def close(self) -> None:
        """End the transport and all that it started here, unless an action may still be running.

        Under srun, for one, the remote jobtop would end with it. Both end by themselves after the action.
        """
        self.hang_up()
        if self._greeted:
            self._wait_for_exit()
        # It is reaped only after this, so its pid cannot have gone to another process group.
        for number in () if self.actions else (signal.SIGTERM, signal.SIGKILL):
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, number)
            self._wait_for_exit()
        for pipe in filter(None, (self._process.stdout, self._process.stderr)):
            pipe.close()
        self._process.poll()

    def _add_noise(self, line: bytes, *, is_output: bool = False) -> None:
        if (text := _text(line)) and not _ECHOES.match(text):
            self._noise.append(text)
            if is_output and not (self._greeted or self.banner) and any(map(str.isalnum, text)):
                self.banner = text

    def _check_transport(self) -> None:
        if self._status() is not None:  # something that it left behind holds the pipe open
            raise self._cause()
        for lines in () if self._greeted else (self._output, self._errors):
            if _PROMPT.search(lines.unfinished[-MAX_NOISE_WIDTH:]):
                raise ConnectionLostError(NO_LOGIN, f"it asks {_text(lines.unfinished)!r}")

    def _cause(self) -> ConnectionLostError:
        self.hang_up()
        status = self._wait_for_exit()
        os.set_blocking(self._errors.descriptor, False)
        with contextlib.suppress(BlockingIOError):
            for line in self._errors.read() or ():
                self._add_noise(line)
        if self._greeted:
            self._output.unfinished.clear()  # half a message
        output = self.last_output()
        if output.startswith("jobtop: ") and self._greeted:
            return ConnectionLostError("failed", output.removeprefix("jobtop: "))
        if self._greeted:
            return ConnectionLostError("disconnected", output or "the connection closed")
        if _DENIED.search(output):
            return ConnectionLostError(NO_LOGIN, output)
        if "Host key verification failed" in output:
            return ConnectionLostError("host key not trusted", "connect once with ssh itself, which says why")
        if _TOO_OLD.search(output):
            return ConnectionLostError("another version", output)
        if status == NOT_FOUND or "executable file not found" in output:  # as container runtimes put it
            return ConnectionLostError("no jobtop", f"{output or 'not found'}; see --remote-command")
        return ConnectionLostError("down", output or "the transport ended without any output")

    def _status(self) -> int | None:
        ended = os.waitid(os.P_PID, self._process.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        return ended.si_status if ended else None

    def _wait_for_exit(self) -> int | None:
        deadline = time.monotonic() + EXIT_SECONDS
        while (status := self._status()) is None and time.monotonic() < deadline:
            time.sleep(0.02)
        return status


def _text(line: bytes | bytearray) -> str:
    """A line of noise, made safe to show. A transport that fails may repeat its own command line."""
    text = mask_text(line[: 2 * MAX_NOISE_WIDTH].decode(errors="replace"))
    return printable(text[:MAX_NOISE_WIDTH]).strip()
