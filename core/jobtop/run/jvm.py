"""The variable that tells a job's JVMs the limit."""

import os
import re
from collections.abc import Sequence

JVM_HEAP_PERCENT = 75  # the rest is for classes, compiled code and stacks
JVM_DEFAULT_HEAP = 0.25  # of the memory that it sees


def add_limit(variables: dict[str, str], command: Sequence[str], share: int, seen: int | None) -> None:
    host = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    options = [variables.get(name, "") for name in ("JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "_JAVA_OPTIONS")]
    chosen = re.search(r"-Xmx|-XX:Max(RAM|HeapSize)", " ".join([*options, *command]))
    if not chosen and share != seen and host * JVM_DEFAULT_HEAP > share * JVM_HEAP_PERCENT / 100:
        flags = f"-XX:MaxRAM={share} -XX:MaxRAMPercentage={JVM_HEAP_PERCENT}"
        variables["JAVA_TOOL_OPTIONS"] = f"{flags} {options[0]}".rstrip()
