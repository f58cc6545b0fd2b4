"""Regular expressions that are compiled on first use. Most are never needed, and all would slow start-up."""

import re
from typing import AnyStr, cast


class _Deferred:
    def __init__(self, source: str | bytes, flags: int) -> None:
        self._source, self._flags = source, flags

    def __getattr__(self, name: str) -> object:
        method = getattr(re.compile(self._source, self._flags), name)
        setattr(self, name, method)
        return method


def pattern(source: AnyStr, flags: int = 0) -> re.Pattern[AnyStr]:
    """It has the methods of a compiled pattern, but the functions of `re` do not take it."""
    return cast("re.Pattern[AnyStr]", _Deferred(source, flags))
