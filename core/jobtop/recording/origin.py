"""Identifies this boot and this pid namespace, outside which a recorded pid means nothing."""

import contextlib
import zlib

from jobtop.recording.format import Origin
from jobtop.sample import ProcessId
from jobtop.sources.linux.procfs import boot_time, read_file
from jobtop.sources.linux.visibility import pid_namespace


def here(interval: float, attach: ProcessId | None, limit: int | None) -> Origin:
    boot_id = None
    with contextlib.suppress(OSError):
        boot_id = f"{zlib.crc32(read_file('/proc/sys/kernel/random/boot_id')):08x}"
    return Origin(float(interval), attach, limit, boot_id, pid_namespace(), boot_time("/proc"))
