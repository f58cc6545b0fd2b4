"""A progress bar that appears only on a terminal, and only once the work has taken a while."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator

QUIET_SECONDS = 0.5


@contextlib.contextmanager
def progress(label: str) -> Iterator[Callable[[float], None]]:
    """Yield a function to call with the fraction that is done."""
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
