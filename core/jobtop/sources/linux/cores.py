"""How long each CPU has worked."""

import re
from pathlib import Path

from jobtop.errors import RefusedError
from jobtop.on_request import Core
from jobtop.sources.linux.procfs import TICKS


def read_cores(proc: str = "/proc") -> tuple[Core, ...]:
    """The CPUs that are online."""
    try:
        text = Path(proc, "stat").read_bytes()
    except OSError as error:
        raise RefusedError(f"{proc}/stat cannot be read: {error.strerror}") from None
    cores = []
    for number, fields in re.findall(rb"^cpu(\d+) (.*)", text, re.MULTILINE):
        # user, nice, system, idle, iowait, irq, softirq and steal; guest time is already in user
        ticks = [int(field) for field in fields.split()[:8]]
        cores.append(Core(int(number), (sum(ticks) - sum(ticks[3:5])) / TICKS, sum(ticks) / TICKS))
    return tuple(cores)
