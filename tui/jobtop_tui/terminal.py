"""Textual's terminal driver, made to survive stray bytes and a terminal that goes away."""

import asyncio
import codecs
import contextlib
import io
import os
import select
import signal
import sys
from typing import Any

from textual._xterm_parser import XTermParser
from textual.drivers.linux_driver import LinuxDriver

ENDING_SIGNALS = (signal.SIGTERM, signal.SIGHUP, signal.SIGINT, signal.SIGQUIT)
# The parser needs a nudge to tell Escape from the start of a sequence, but only shortly after input.
NUDGE_MS, NUDGES = 25, 12


class _Output(io.FileIO):
    """Textual's writer would die of a lost terminal, and the app would then wait for it for ever."""

    def write(self, data: Any, /) -> int:
        with contextlib.suppress(OSError):
            return super().write(data)
        return len(data)


class TerminalDriver(LinuxDriver):
    def __init__(self, *args: Any, **settings: Any) -> None:
        super().__init__(*args, **settings)
        assert sys.__stdout__
        # Textual draws on standard error, which `2>log` takes away.
        output = io.BufferedWriter(_Output(sys.__stdout__.fileno(), "w", closefd=False))
        self._file = io.TextIOWrapper(output, encoding="utf-8", errors="replace")
        os.set_blocking(output.fileno(), True)  # an earlier program may have left it otherwise
        self._stop = os.eventfd(0)
        for number in ENDING_SIGNALS:
            asyncio.get_running_loop().add_signal_handler(number, self._end, number)

    def disable_input(self) -> None:
        os.eventfd_write(self._stop, 1)
        super().disable_input()
        os.eventfd_read(self._stop)

    def run_input_thread(self) -> None:
        parser, decode = XTermParser(), codecs.getincrementaldecoder("utf-8")("replace").decode
        poll, nudges = select.poll(), 0
        poll.register(self.fileno, select.POLLIN)
        poll.register(self._stop, select.POLLIN)
        while self._stop not in (ready := dict(poll.poll(NUDGE_MS if nudges else None))):
            nudges = NUDGES if ready else nudges - 1
            data = self._read() if ready else b""
            if ready and not data:
                self._loop.call_soon_threadsafe(self._end, signal.SIGHUP)
                return
            text = decode(data)
            try:
                for message in (*(parser.feed(text) if text else ()), *parser.tick()):
                    self.process_message(message)
            except (ValueError, ArithmeticError, LookupError):  # a sequence with impossible numbers in it
                parser = XTermParser()

    def _read(self) -> bytes:
        """Nothing if the terminal has gone."""
        try:
            return os.read(self.fileno, 4096)
        except OSError:
            return b""

    def _end(self, number: int) -> None:
        self._app.exit(return_code=128 + number)
