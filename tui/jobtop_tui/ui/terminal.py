"""Textual's terminal driver, made to survive stray bytes, signals, and a slow or lost connection."""

import asyncio
import codecs
import contextlib
import os
import select
import signal
import sys
import termios
from collections.abc import Callable
from typing import Any

from textual.app import App

from jobtop.actions.finishing import EXIT_SIGNALS, under_way
from jobtop_tui.ui.early_terminal import ALTERNATE_SCREEN, EarlyTerminal
from jobtop_tui.ui.textual_compat import CompatDriver, input_parser

# The parser needs a tick to tell Escape from the start of a sequence, but only shortly after input.
TICK_MS, TICKS = 25, 12
MAX_UNSENT = 2048  # characters; more than an ordinary tick draws
FLUSH_TIMEOUT = 5  # seconds for the terminal to take the last frame, after a signal


class _TerminalOutput:
    """The file that Textual's writer thread writes to. It ignores errors, which would end that thread."""

    def __init__(self, descriptor: int) -> None:
        self.sent = 0
        self.on_sent: Callable[[], object] | None = None
        self._descriptor = descriptor
        self._text = ""
        os.set_blocking(descriptor, True)  # an earlier program may have left it otherwise

    def write(self, text: str) -> None:
        self._text += text

    def flush(self) -> None:
        data = self._text.encode(errors="replace")
        with contextlib.suppress(OSError):
            while data:
                data = data[os.write(self._descriptor, data) :]
        self.sent, self._text = self.sent + len(self._text), ""
        if on_sent := self.on_sent:
            on_sent()


class TerminalDriver(CompatDriver):
    def __init__(self, app: App[Any], early: EarlyTerminal | None = None, **settings: Any) -> None:
        self._early, self._typed = early, early.typed if early else b""
        self._handlers = {number: signal.getsignal(number) for number in (*EXIT_SIGNALS, signal.SIGTSTP)}
        super().__init__(app, **settings)
        self._owner, self._event_loop = app, asyncio.get_running_loop()
        assert sys.__stdout__
        self._output = _TerminalOutput(sys.__stdout__.fileno())
        self.set_output(self._output)
        self._written = 0
        self._signalled = False
        self._stop = os.eventfd(0)
        for number in (signal.SIGTSTP, signal.SIGCONT):  # Textual's handlers start twice on a stray SIGCONT
            signal.signal(number, signal.SIG_DFL)

    @property
    def is_behind(self) -> bool:
        return self._written - self._output.sent > MAX_UNSENT

    async def catch_up(self) -> None:
        """Wait until the terminal has taken all that was written."""
        sent = asyncio.Event()
        self._output.on_sent = lambda: self._event_loop.call_soon_threadsafe(sent.set)
        try:
            while self._output.sent < self._written:
                await sent.wait()
                sent.clear()
        finally:
            self._output.on_sent = None

    def write(self, data: str) -> None:
        if data == ALTERNATE_SCREEN and self._early and self._early.is_drawn:
            self._early.is_drawn = False
            return  # entering it again would clear the first frame
        self._written += len(data)
        super().write(data)

    def suspend(self, pid: int | None) -> None:
        """Give the terminal back, stop `pid` (0 is jobtop's process group), and take the terminal again."""
        if pid is not None and (actions := under_way()):
            self._owner.notify(f"jobtop cannot be suspended until the {actions[0].action} has finished.")
            return
        self.suspend_application_mode()
        if pid is not None:
            signal.signal(signal.SIGTSTP, signal.SIG_DFL)
            os.kill(pid, signal.SIGTSTP)  # the kernel drops it where no shell could continue jobtop
        self.resume_application_mode()
        self._owner.refresh()

    def start_application_mode(self) -> None:
        try:
            termios.tcdrain(self.fileno)  # in the background, this stops jobtop until `fg`
        except termios.error:
            self._exit_on_signal(signal.SIGHUP)
        for number in EXIT_SIGNALS:  # `add_signal_handler` would list all valid signals for each
            signal.signal(
                number, lambda number, _: self._event_loop.call_soon_threadsafe(self._exit_on_signal, number)
            )
        self._event_loop.add_signal_handler(signal.SIGTSTP, self.suspend, os.getpid())
        self._event_loop.add_signal_handler(signal.SIGCONT, self.suspend, None)  # a shell had the terminal
        try:
            super().start_application_mode()  # type: ignore[no-untyped-call]
        except RuntimeError:  # one of its threads did not start
            self.stop_application_mode()
            raise
        self.unbound_write_queue()  # the app keeps it short
        if early := self._early:
            self._early, self.attrs_before = None, early.modes
            early.hand_over()

    def close(self) -> None:
        """Finish writing. Signals get their old handlers back, so one can end a wait on a dead terminal."""
        if writer := self.stop_writer():
            writer.join(FLUSH_TIMEOUT)
        for number in (signal.SIGTSTP, signal.SIGCONT):
            self._event_loop.remove_signal_handler(number)
        for number, handler in self._handlers.items():
            signal.signal(number, handler or signal.SIG_DFL)
        if writer and writer.is_alive() and not self._signalled:
            writer.join()

    def disable_input(self) -> None:
        os.eventfd_write(self._stop, 1)
        super().disable_input()
        os.eventfd_read(self._stop)

    def run_input_thread(self) -> None:
        parser, decode = input_parser(), codecs.getincrementaldecoder("utf-8")("replace").decode
        poll, ticks_left = select.poll(), 0
        poll.register(self.fileno, select.POLLIN)
        poll.register(self._stop, select.POLLIN)
        while self._stop not in (ready := dict(poll.poll(TICK_MS if ticks_left or self._typed else None))):
            data, self._typed = self._typed + (self._read() if ready else b""), b""
            ticks_left = TICKS if data else ticks_left - 1
            if ready and not data:
                self._event_loop.call_soon_threadsafe(self._exit_on_signal, signal.SIGHUP)
                return
            text = decode(data)
            try:
                for message in (*(parser.feed(text) if text else ()), *parser.tick()):
                    self.process_message(message)
            except (ValueError, ArithmeticError, LookupError):  # a sequence with impossible numbers in it
                parser = input_parser()

    def _read(self) -> bytes:
        """Read input. The result is empty if the terminal has gone."""
        try:
            return os.read(self.fileno, 4096)
        except OSError:
            return b""

    def _exit_on_signal(self, number: int) -> None:
        self._signalled = True
        # In its turn, since Textual fails on an exit that comes before the first screen is mounted.
        self._owner.call_later(self._owner.exit, return_code=128 + number)
