"""Whether Julia or a JVM was told how large its heap may grow. It runs for every process, so others
cost one comparison, and no value from the environment is kept."""

import re

_JULIA_FLAG = re.compile(rb"\0--heap-size-hint[=\0]")
_JULIA_VARIABLE = re.compile(rb"\0JULIA_HEAP_SIZE_HINT=[^\0]")
_JVM_FLAGS = rb"-Xmx|-XX:(?:MaxHeapSize|MaxRAM)"
# A file of options may hold such a flag, and a finding must not rest on a guess.
_JVM_FLAG = re.compile(rb"\0(?:%b|@|-XX:(?:Flags|VMOptionsFile)=)" % _JVM_FLAGS)
_JVM_VARIABLE = re.compile(
    rb"\0(?:JAVA_TOOL_OPTIONS|JDK_JAVA_OPTIONS|_JAVA_OPTIONS)=[^\0]*?(?:%b)" % _JVM_FLAGS
)


def own_heap_limit(executable: str | None, cmdline: bytes, environ: bytes | None) -> bool | None:
    """None for any other program, and where it cannot be told."""
    if not executable or environ is None or not executable.endswith(("/julia", "/java")):
        return None
    flag, variable = (
        (_JULIA_FLAG, _JULIA_VARIABLE) if executable.endswith("julia") else (_JVM_FLAG, _JVM_VARIABLE)
    )
    return bool(flag.search(cmdline) or variable.search(b"\0" + environ))
