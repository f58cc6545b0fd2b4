"""Holds the terminal from the first frame until Textual's driver takes it over."""

import contextlib
import logging
import os
import select
import signal
import sys
import termios
import tty
from collections.abc import Iterator
from typing import Any

from jobtop.actions.finishing import EXIT_SIGNALS

ALTERNATE_SCREEN = "\x1b[?1049h"
_ENTER = f"{ALTERNATE_SCREEN}\x1b[?25l\x1b[?7l"  # with no cursor, and no wrapping
_LEAVE = "\x1b[0m\x1b[?7h\x1b[?1049l\x1b[?25h"
POLL_MS = 100


class EarlyTerminal:
    """Keys, Ctrl-C and Ctrl-Z too, wait in the terminal meanwhile, and signals wait here.

    So the driver, which is only an import away, deals with all of them as it does at any other time.
    """

    def __init__(self) -> None:
        self._input, self._output = sys.stdin.fileno(), sys.stdout.fileno()
        self.modes: list[Any] = termios.tcgetattr(self._input)  # as they were
        self.typed = b""  # before jobtop took the terminal
        self._signals: list[int] = []
        self._handlers: dict[int, Any] = {}
        self._handed_over = False
        self.is_drawn = False  # the driver clears this once it answers for the alternate screen

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        """Take the terminal. At the end, undo whatever the driver has not."""
        with contextlib.ExitStack() as undo:
            undo.enter_context(_warnings_held())
            for number in (*EXIT_SIGNALS, signal.SIGTSTP):
                self._handlers[number] = signal.signal(number, self._receive) or signal.SIG_DFL
                undo.callback(signal.signal, number, self._handlers[number])
            undo.callback(self._restore)
            with contextlib.suppress(OSError, termios.error):  # the driver notices a terminal that has gone
                self._take_keys()
            yield

    def draw(self, frame: str) -> None:
        self.is_drawn = True
        self._send(_ENTER + frame)

    def hand_over(self) -> None:
        """Send the signals that came meanwhile to the handlers that the driver has now set."""
        self._handed_over = True
        for number in self._signals:
            signal.raise_signal(number)

    def _receive(self, number: int, _: object) -> None:
        if self._handed_over:  # the app has ended, and has put back the handlers that it found
            signal.signal(number, self._handlers[number])
            signal.raise_signal(number)
        else:
            self._signals.append(number)

    def _take_keys(self) -> None:
        modes = termios.tcgetattr(self._input)
        modes[tty.LFLAG] &= ~(termios.ECHO | termios.ICANON | termios.IEXTEN | termios.ISIG)
        modes[tty.IFLAG] &= ~(termios.IXON | termios.IXOFF | termios.ICRNL | termios.INLCR | termios.IGNCR)
        modes[tty.CC][termios.VMIN] = 1
        termios.tcsetattr(self._input, termios.TCSANOW, modes)
        if self.modes[tty.IFLAG] & termios.ICRNL and select.select([self._input], [], [], 0)[0]:
            self.typed = os.read(self._input, 4096).replace(b"\n", b"\r")  # Enter, as it was typed

    def _restore(self) -> None:
        with contextlib.suppress(termios.error):
            if termios.tcgetattr(self._input) != self.modes:
                termios.tcsetattr(self._input, termios.TCSANOW, self.modes)
                termios.tcflush(self._input, termios.TCIFLUSH)  # keys meant for jobtop must not reach a shell
        if self.is_drawn:
            self._send(_LEAVE)

    def _send(self, text: str) -> None:
        """Write all of it, unless the terminal has gone, or has stalled and jobtop has been told to end."""
        data, poll = text.encode(errors="replace"), select.poll()
        poll.register(self._output, select.POLLOUT)
        with contextlib.suppress(OSError):
            os.set_blocking(self._output, True)  # an earlier program may have left it otherwise
            while data:
                if poll.poll(POLL_MS):
                    data = data[os.write(self._output, data[: select.PIPE_BUF // 4]) :]
                elif not EXIT_SIGNALS.isdisjoint(self._signals):
                    return


class _HeldWarnings(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.records: list[logging.LogRecord] = []

    def emit(self, record: logging.LogRecord) -> None:
        self.records.append(record)


@contextlib.contextmanager
def _warnings_held() -> Iterator[None]:
    """Keep what is logged while no toast can show it, and print it at the end. It would tear the frame."""
    root, held = logging.getLogger(), _HeldWarnings()
    handlers, root.handlers = root.handlers, [held]
    try:
        yield
    finally:
        root.handlers = handlers
        for record in held.records:
            root.handle(record)
