"""A command in a real pseudo-terminal, and what that terminal shows."""

import contextlib
import fcntl
import os
import re
import select
import struct
import subprocess
import termios

import pyte

from tests.support.processes import wait_until

# Keyboard-protocol switches and mode queries, which pyte would print.
_UNKNOWN_TO_PYTE = re.compile(rb"\x1b\[(?:[<>][0-9]*u|\?[0-9]+\$p)")
ENTER, ESCAPE, UP, DOWN, RIGHT, END = "\r", "\x1b", "\x1b[A", "\x1b[B", "\x1b[C", "\x1b[F"


class Terminal:
    def __init__(self, *command, size=(100, 30), env=None, controlling=True, **options):
        self.screen = pyte.Screen(*size)
        self.output = b""
        self._stream = pyte.ByteStream(self.screen)
        self._master, self.tty = os.openpty()
        self.resize(*size)
        self.modes_before = termios.tcgetattr(self.tty)
        inherited = {
            k: v for k, v in os.environ.items() if not re.match("LC_|NO_COLOR|COLORTERM|LINES|COLUMNS", k)
        }
        self.process = subprocess.Popen(
            list(map(str, command)),
            env=inherited | {"TERM": "xterm-256color", "LANG": "C.UTF-8"} | (env or {}),
            start_new_session=True,
            preexec_fn=(lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0)) if controlling else None,  # noqa: PLW1509
            **{"stdin": self.tty, "stdout": self.tty, "stderr": self.tty} | options,
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        self.hang_up()
        os.close(self.tty)

    def read(self, seconds=0.02):
        """Take in output until there has been none for this long, and return the screen's text."""
        data = b""
        while self._master and select.select([self._master], [], [], seconds)[0] and len(data) < 1 << 20:
            data += os.read(self._master, 1 << 16)
        self.output += data
        self._stream.feed(_UNKNOWN_TO_PYTE.sub(b"", data))
        return "\n".join(self.screen.display)

    def discard(self):
        """Take in output without the cost of showing it."""
        while select.select([self._master], [], [], 0)[0]:
            os.read(self._master, 1 << 16)

    def wait_for(self, pattern, seconds=30):
        try:
            return wait_until(lambda: re.search(pattern, self.read()), seconds)
        except AssertionError:
            raise AssertionError(f"{pattern!r} is not on the screen:\n{self.read()}") from None

    def wait_for_output(self):
        assert select.select([self._master], [], [], 30)[0]

    def wait_for_exit(self):
        wait_until(lambda: self.read() and self.process.poll() is not None)
        self.read()
        return self.process.returncode

    def is_restored(self):
        """Whether the modes are as before, on the main screen, with a cursor and without mouse reports."""
        last = dict(re.findall(rb"\x1b\[\?(\d+)([hl])", self.output))
        switches = [last.get(mode) for mode in (b"1049", b"1003", b"25")]
        return termios.tcgetattr(self.tty) == self.modes_before and switches == [b"l", b"l", b"h"]

    def type(self, keys):
        os.write(self._master, keys if isinstance(keys, bytes) else keys.encode())

    def resize(self, columns, lines):
        self.screen.resize(lines, columns)
        fcntl.ioctl(self._master, termios.TIOCSWINSZ, struct.pack("HHHH", lines, columns, 0, 0))

    def hang_up(self):
        with contextlib.suppress(TypeError):
            os.close(self._master)
        self._master = None
