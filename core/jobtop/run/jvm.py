"""The flags that keep a JVM's heap within a limit that it cannot see.

They go on its command line, through a wrapper on the PATH if a script starts it. A JVM announces any
variable of options on standard error, which breaks the many scripts that read `java -version`.
"""

import contextlib
import os
import re
import shutil
from collections.abc import Callable, Sequence

from jobtop.run import mirrors
from jobtop.sources.process.heap_limit import jvm_sees_parent_limits
from jobtop.units import MIB, parse_size

DEFAULT_HEAP = 0.25  # of the memory that a JVM sees
# The least that a JVM needs beside its heap. With more set aside, a job that fits would run out of heap.
OWN_BYTES, OWN_SHARE = 32 * MIB, 0.03
MIN_HEAP = 64 * MIB
# A small young generation keeps garbage from filling the heap, and leaves the old one room for large arrays.
# This much is a third of the default heap, which is what a JVM that saw the limit would choose.
YOUNG_SHARE = 1 / 12

_VARIABLES = ("JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "_JAVA_OPTIONS")
# Options that size the heap, and files of options, which may. Bash reads this pattern too.
_SIZING = "@|-X?m[xn]|-XX:[^=]*(HeapSize|RAM|NewSize|NewRatio|OldSize|AggressiveHeap|Flags=|VMOptionsFile=)"
_INITIAL = re.compile(r"-X?ms([0-9]{1,15}[kmgtKMGT]?)")


def limited(
    command: Sequence[str],
    variables: dict[str, str],
    limit: int,
    ranks: int,
    seen: Callable[[bool], int | None],
) -> Sequence[str]:
    """Add the heap flags if the JVM needs them, and return the command to run.

    `seen` gives the limit that a JVM finds unaided, by whether it looks at parent cgroups.
    """
    is_java = os.path.basename(command[0]) == "java"
    java = shutil.which(command[0] if is_java else "java", path=variables.get("PATH", os.defpath))
    if not java:
        return command
    # Ranks are seldom equal, so each may hold the whole. Only their garbage is kept to a share.
    heap = max(int(limit * (1 - OWN_SHARE)) - OWN_BYTES, MIN_HEAP)
    young = max(limit // ranks, MIN_HEAP) * YOUNG_SHARE
    home = os.path.dirname(os.path.dirname(os.path.realpath(java)))
    host = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    default = min(host, seen(jvm_sees_parent_limits(home)) or host) * DEFAULT_HEAP
    inherited = (word.strip("'\"") for name in _VARIABLES for word in variables.get(name, "").split())
    options = (*inherited, *(command[1:] if is_java else ()))
    if default * ranks <= heap or any(_sizes_heap(word, heap) for word in options):
        return command
    # Unlike -Xmx, the first flag only ever lowers the default.
    flags = f"-XX:ErgoHeapSizeLimit={heap // MIB}m", f"-XX:MaxNewSize={int(young) // MIB}m"
    if is_java:
        return [command[0], *flags, *command[1:]]
    variables["JOBTOP_JAVA_FLAGS"] = " ".join(flags)
    with contextlib.suppress(OSError, RuntimeError):  # there may be no home to write to
        mirrors.add_wrapper(variables, "java", sizing=f"{_SIZING}|-X?ms")
    return command


def _sizes_heap(option: str, heap: int) -> bool:
    initial = _INITIAL.fullmatch(option)
    return parse_size(initial[1]) > heap if initial else bool(re.match(_SIZING, option))
