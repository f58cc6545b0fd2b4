"""Identifies this boot and this pid namespace, outside which a recorded pid means nothing."""

import contextlib
import os
import zlib

from jobtop.recording.format import Origin
from jobtop.sample import ProcessId
from jobtop.sources.procfs import boot_time, read_file


def here(interval: float, attach: ProcessId | None, limit: int | None) -> Origin:
    boot_id = namespace = None
    with contextlib.suppress(OSError):
        boot_id = f"{zlib.crc32(read_file('/proc/sys/kernel/random/boot_id')):08x}"
    with contextlib.suppress(OSError):
        namespace = os.stat("/proc/self/ns/pid").st_ino
    return Origin(float(interval), attach, limit, boot_id, namespace, boot_time("/proc"))
