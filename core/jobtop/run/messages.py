"""Prints the messages of `jobtop run`, and keeps its own failures away from the job."""

import contextlib
import os
from collections.abc import Iterator

from jobtop.masking import mask_text
from jobtop.text import printable


def say(*lines: str) -> None:
    """Print in one write, so that lines stay whole among the job's. A closed or full stream is ignored."""
    with contextlib.suppress(OSError):
        os.write(2, os.fsencode("".join(f"jobtop: {printable(mask_text(line))}\n" for line in lines)))


@contextlib.contextmanager
def optional(consequence: str) -> Iterator[None]:
    """Runs a step that the job can do without. An error is printed as `consequence`, and not raised."""
    try:
        yield
    except Exception as error:  # noqa: BLE001
        say(f"{consequence}: {str(error) or type(error).__name__}")
