"""A claim of filelock's StrictSoftFileLock, in `NAME.filelock/claims`.

A holder has an `intent` claim and a `held` one. Nobody ever takes back those of a killed holder, so each
later process waits for ever. The `NAME` file beside the folder stays for good, and must not be moved.
"""

import os

from jobtop.metadata import files, liveness
from jobtop.metadata.context import ScanContext
from jobtop.metadata.format import Edit, Format, Reading
from jobtop.metadata.formats.lock_file import Holder, judge_holder


def read(path: str, context: ScanContext) -> Reading:
    data, stat = files.read(path)
    folder, name = os.path.split(path)
    state, _, rest = name.partition("-")
    other = f"{folder}/{'intent' if state == 'held' else 'held'}-{rest}"
    advice = (f"The lock is free only when {other} has been reset too.",) * os.path.lexists(other)
    return Reading(judge_holder(path, stat, _holder(data), context), (Edit(path, None),), advice=advice)


def _holder(data: bytes) -> Holder:
    """The holder in a claim, whose lines are a version, a token, the pid and the host in hexadecimal."""
    try:
        version, _, number, host, *_ = data.decode("ascii").split("\n")
        if version == "filelock-strict-v1" and host and (pid := liveness.parse_pid(number)):
            return Holder(pid, bytes.fromhex(host).decode())
    except ValueError:
        pass
    raise files.UnreadableError("it is not a claim in a version that jobtop knows")


FORMAT = Format("lock", "*.filelock/claims/[hi]*.claim", read)
