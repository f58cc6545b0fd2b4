"""Shows how far long work has come, on a terminal, and only once it has proved to be long."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator

QUIET_SECONDS = 0.5


@contextlib.contextmanager
def progress(label: str) -> Iterator[Callable[[float], None]]:
    """Gives a function to call with the share that is done."""
    from rich.console import Console
    from rich.progress import Progress

    bar = Progress(console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty())
    task, started = bar.add_task(label, total=1), time.monotonic()

    def show(share: float) -> None:
        if time.monotonic() - started > QUIET_SECONDS:
            bar.start()
            bar.update(task, completed=share)

    try:
        yield show
    finally:
        if bar.live.is_started:
            bar.stop()
