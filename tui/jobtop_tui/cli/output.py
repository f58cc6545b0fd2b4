"""Prints the output of commands, and asks their questions, outside the screen."""

import json
import os
import re
import signal
import stat
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import click
import msgspec

from jobtop.actions.base import Plan
from jobtop.errors import BadInputError
from jobtop.sample.tick import MetadataFile
from jobtop.text import printable

if TYPE_CHECKING:
    from jobtop.feed import MachineFeed

HEAD_BYTES = 4096  # enough to tell what wrote a file


def echo(*lines: str, err: bool = False) -> None:
    """Print lines that may hold text from a process or a file."""
    if stream := sys.stderr if err else sys.stdout:
        write("".join(f"{printable(line)}\n" for line in lines).encode(stream.encoding, "replace"), err=err)


def echo_json(value: object) -> None:
    """Print JSON as one line of ASCII, so that no name can act on a terminal."""
    write(json.dumps(msgspec.to_builtins(value), separators=(",", ":")).encode() + b"\n")


def write(data: bytes, *, err: bool = False) -> None:
    """Write bytes. If standard output fails, the command ends, but never with 1, which means a finding.

    A message that cannot be written ends nothing: a recorder must outlive its log's disk.
    """
    if not (stream := sys.stderr if err else sys.stdout):
        return
    try:
        while data:  # not through Python's buffer, which would fail again at exit
            data = data[os.write(stream.fileno(), data) :]
    except OSError as error:
        if err:
            return
        if isinstance(error, BrokenPipeError):
            sys.exit(128 + signal.SIGPIPE)
        raise BadInputError(f"standard output: {error.strerror}") from None


def check_replaceable(option: str, path: str, kind: str, start: bytes) -> None:
    """Raise BadInputError if writing to `path` would destroy anything but earlier output of this kind.

    `start` is a regular expression for how such output begins.
    """
    try:
        mode = os.stat(path).st_mode
        if not (stat.S_ISREG(mode) or stat.S_ISBLK(mode)):  # a terminal or a pipe holds nothing
            return
        with open(path, "rb") as file:
            head = file.read(HEAD_BYTES)
    except FileNotFoundError:
        return
    except OSError as error:
        raise BadInputError(f"{option} {path}: {error.strerror}") from None
    if head and not re.match(start, head, re.DOTALL):
        raise BadInputError(
            f"{option} {path} would overwrite a file that is not {kind}; give another name, or remove it"
        )


def confirm(feed: "MachineFeed", plan: Plan[Any], question: str) -> None:
    """Ask on the terminal, after the plan has been shown. Anything but yes raises RefusedError."""
    if not (sys.stdin and sys.stdin.isatty()):
        raise feed.refuse(
            plan.action, "there is no terminal to ask on, so nothing was changed; add --yes", plan
        )
    try:
        confirmed = click.confirm(printable(question), err=True)
    except click.Abort:
        confirmed = False
    if not confirmed:
        raise feed.refuse(plan.action, "not confirmed, so nothing was changed", plan)


def on_host(feed: "MachineFeed") -> str:
    """The end of a question that names the machine: ` on gpu-07`, or nothing for this one."""
    return f" on {feed.host_name}" if feed.host_name else ""


def not_read(files: Iterable[MetadataFile]) -> str | None:
    """One line that names the first metadata file or folder that could not be read, or None if all were."""
    if not (unread := [file for file in files if file.unread]):
        return None
    more = f" (and {len(unread) - 1:,} more)" if unread[1:] else ""
    return f"could not read {unread[0].path}: {unread[0].evidence[0]}{more}"
