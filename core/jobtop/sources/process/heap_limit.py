"""Reads the heap limit that Julia or a JVM was given, counting only what its version obeys.

It runs for every process, so others cost one comparison. Only a number is kept from the environment.
"""

import os
import re
from collections.abc import Sequence
from typing import NamedTuple

from jobtop.patterns import pattern
from jobtop.sources.process.versions import java_version, julia_version, numbers
from jobtop.units import parse_size

_SIZE = r"([0-9]{1,15}(?:\.[0-9]{1,9})?[kmgtKMGT]?)[bB]?"
_JVM_SIZE = pattern(rf"(?:-X?mx|-XX:MaxHeapSize=){_SIZE}")
# A file of options may hold a size, and a finding must not rest on a guess.
_JVM_SIZING = pattern(
    r"@|-X?mx|-XX:(?:MaxHeapSize|MaxRAM|ErgoHeapSizeLimit|\+AggressiveHeap|Flags=|VMOptionsFile=)"
)
_JVM_TAKES_VALUE = pattern(r"-cp|-classpath|-p|--(?!enable-preview|module$)[a-z-]+")
_JULIA_TAKES_VALUE = pattern(r"-[iq]*[JHeELtpCOg]|--(?!(?:project|quiet|interactive)$)[a-z-]+")
_JULIA_HINT = pattern(r"\0--heap-size-hint[=\0]([^\0]*)")


class HeapLimit(NamedTuple):
    own: bool | None = None  # whether it was told; None for any other program, and where that cannot be read
    size: int | None = None  # if it was told in bytes
    sees_parents: bool | None = None  # whether a JVM finds the limit of a parent cgroup on v2


def read_heap_limit(root: str, executable: str | None, cmdline: bytes, environ: bytes | None) -> HeapLimit:
    """A process's heap limit. `root` is its own root folder, since it may be in a container."""
    if not executable or environ is None or not executable.endswith(("/julia", "/java")):
        return HeapLimit()
    home = root + os.path.dirname(os.path.dirname(executable))
    # What follows the last NUL was cut short.
    words, whole = os.fsdecode(cmdline).split("\0")[1:-1], cmdline.endswith(b"\0")
    variables = dict(entry.partition("=")[::2] for entry in os.fsdecode(environ).split("\0"))
    julia = executable.endswith("julia")
    options = _own_options(words, _JULIA_TAKES_VALUE if julia else _JVM_TAKES_VALUE)
    if not whole and len(options) == len(words):
        return HeapLimit()
    return _julia(home, options, variables) if julia else _jvm(home, options, variables)


def jvm_sees_parent_limits(home: str) -> bool:
    """Whether a JVM finds the limit of a parent cgroup on v2.

    JDK-8322420 brought that to 24 and to 21.0.9.
    """
    version = numbers(java_version(home) or "")
    return version >= (24,) or (21, 0, 9) <= version < (22,)


def _own_options(words: Sequence[str], takes_value: re.Pattern[str]) -> Sequence[str]:
    """The words before the program's name. The runtime passes the rest on unread."""
    for index, word in enumerate(words):
        is_value = index > 0 and takes_value.fullmatch(words[index - 1])
        if word == "--" or not (word.startswith(("-", "@")) or is_value):
            return words[:index]
    return words


def _jvm(home: str, options: Sequence[str], variables: dict[str, str]) -> HeapLimit:
    has_modules = os.path.exists(f"{home}/lib/modules")  # Java 9 brought these, and JDK_JAVA_OPTIONS
    in_order = [  # the last one wins
        *variables.get("JAVA_TOOL_OPTIONS", "").split(),
        *(variables.get("JDK_JAVA_OPTIONS", "").split() if has_modules else ()),
        *options,
        *variables.get("_JAVA_OPTIONS", "").split(),
    ]
    sizing = [word for word in (each.strip("'\"") for each in in_order) if _JVM_SIZING.match(word)]
    size = _JVM_SIZE.fullmatch(sizing[-1]) if sizing else None
    return HeapLimit(bool(sizing), parse_size(size[1]) if size else None, jvm_sees_parent_limits(home))


def _julia(home: str, options: Sequence[str], variables: dict[str, str]) -> HeapLimit:
    stated, line = julia_version(home), "\0" + "\0".join(options)
    version = numbers(stated) if stated else None
    if (version and version < (1, 9)) or "\0--output-" in line:
        return HeapLimit()  # it has no such flag, or it is precompiling and was started by Julia itself
    hints, variable = _JULIA_HINT.findall(line), variables.get("JULIA_HEAP_SIZE_HINT")
    if variable and not hints:
        if not version:
            return HeapLimit()
        # Julia reads the variable from 1.12 on. From 1.10 on, jobtop's hook applies the one that `run` set.
        hooked = "\0--startup-file=no" not in line or "/julia/startup.jl" in line or "\0--worker" in line
        from_run = variables.get("JOBTOP_JULIA_HEAP", "").endswith(f" {variable}")
        if version >= (1, 12) or (version >= (1, 10) and hooked and from_run):
            hints = [variable]
    size = re.fullmatch(_SIZE, hints[-1]) if hints else None
    return HeapLimit(bool(hints), parse_size(size[1]) if size else None)
