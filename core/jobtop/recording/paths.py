"""Where recordings are made and stored, and how a live feed finds the recorders that are running."""

import contextlib
import os
import re
import zlib
from pathlib import Path
from typing import TYPE_CHECKING

import platformdirs

from jobtop.errors import BadInputError
from jobtop.sample.process import ProcessId
from jobtop.sources.linux.procfs import boot_time, read_file
from jobtop.sources.linux.visibility import pid_namespace

if TYPE_CHECKING:
    from jobtop.recording.format import Origin

_JOB_VARIABLES = ("SLURM_JOB_ID", "CLEARML_TASK_ID")


def local_origin(interval: float, attach: ProcessId | None, limit: int | None) -> "Origin":
    """Identify this boot and this pid namespace, outside which a recorded pid means nothing."""
    from jobtop.recording.format import Origin  # every live feed imports this module at start-up

    boot_id = None
    with contextlib.suppress(OSError):
        boot_id = f"{zlib.crc32(read_file('/proc/sys/kernel/random/boot_id')):08x}"
    return Origin(float(interval), attach, limit, boot_id, pid_namespace(), boot_time("/proc"))


def expand(pattern: str, attach: ProcessId | None) -> str:
    """Replace `%h` with the host, `%j` with the job and `%%` with `%`."""
    job = next(filter(None, map(os.environ.get, _JOB_VARIABLES)), str(attach.pid) if attach else "node")
    values = {"h": os.uname().nodename, "j": job, "%": "%"}
    return re.sub("%([hj%])", lambda match: values[match[1]].replace("/", "_"), pattern)


def default_path(attach: ProcessId | None) -> str:
    """The default file, whose folder it makes. The name holds the host, since nodes share homes."""
    try:
        folder = _folder("recordings", make=True)
    except (OSError, RuntimeError) as error:  # RuntimeError: the user has no home
        raise BadInputError(f"there is no default place to record to ({error}); give a FILE") from None
    return str(folder / expand(f"%h-{attach.pid}.jobtop" if attach else "%h.jobtop", attach))


def announce(path: str) -> Path | None:
    """Leave a link to a recording, so that live feeds can find it. A failure costs only their history."""
    target = os.path.abspath(path)
    with contextlib.suppress(OSError, RuntimeError):
        link = _folder("recorders", make=True) / f"{_prefix()}{zlib.crc32(os.fsencode(target)):08x}"
        link.unlink(missing_ok=True)
        link.symlink_to(target)
        return link
    return None


def announced() -> list[Path]:
    """The links of this host's recorders. One that was killed leaves its link behind."""
    try:
        return [link for link in _folder("recorders").iterdir() if link.name.startswith(_prefix())]
    except (OSError, RuntimeError):
        return []


def _prefix() -> str:
    return expand("%h@", None)


def _folder(name: str, make: bool = False) -> Path:
    folder = platformdirs.user_state_path("jobtop") / name
    if make:
        folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder.mkdir(mode=0o700, exist_ok=True)
    return folder
