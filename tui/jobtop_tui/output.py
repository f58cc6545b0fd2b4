"""What commands print and ask, outside the screen."""

import json
import sys
from typing import Any

import click
import msgspec

from jobtop.actions.gate import Gate
from jobtop.actions.steps import Plan
from jobtop.text import printable


def echo(*lines: str, err: bool = False) -> None:
    """Print lines that may hold text from a process or a file."""
    stream = sys.stderr if err else sys.stdout
    text = "".join(f"{printable(line)}\n" for line in lines)
    stream.write(text.encode(stream.encoding, errors="replace").decode(stream.encoding))
    stream.flush()


def echo_json(value: object) -> None:
    """One line of ASCII, so that no name can act on a terminal that it is printed to."""
    sys.stdout.write(json.dumps(msgspec.to_builtins(value), separators=(",", ":")) + "\n")
    sys.stdout.flush()


def confirm(gate: Gate, plan: Plan[Any], question: str) -> None:
    """Ask on the terminal, after the plan has been shown. Anything but yes raises RefusedError."""
    if not (sys.stdin and sys.stdin.isatty()):
        raise gate.decline(plan, "there is no terminal to ask on, so nothing was changed; add --yes")
    try:
        confirmed = click.confirm(printable(question), err=True)
    except click.Abort:
        confirmed = False
    if not confirmed:
        raise gate.decline(plan, "not confirmed, so nothing was changed")
