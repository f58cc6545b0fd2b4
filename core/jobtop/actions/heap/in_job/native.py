"""Calls C through `_ctypes`, since importing `ctypes` would load modules that a job's own files can hide."""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType
    from typing import Any

    from jobtop.actions.heap.in_job.classes import attempt

_FRAME_DATA, _CODE, _GLOBALS, _LOCALS = 3, 0, 3, 5  # in words, in 3.12's frame object and in its data
_c_types: "dict[str, Any]" = {}


def _ffi() -> "Any":
    ffi = sys.modules.get("_ctypes") or attempt(__import__, "_ctypes")
    if ffi and not _c_types:
        for name, code in (("pointer", "P"), ("text", "z")):
            _c_types[name] = type(ffi._SimpleCData)(name, (ffi._SimpleCData,), {"_type_": code})
        fields = {"_flags_": ffi.FUNCFLAG_CDECL, "_restype_": _c_types["pointer"]}
        _c_types["function"] = type(ffi.CFuncPtr)("function", (ffi.CFuncPtr,), fields)
    return ffi


def _c_function(ffi: "Any", name: str) -> "Callable[..., Any] | None":
    address = attempt(ffi.dlsym, ffi.dlopen(None), name)
    return _c_types["function"](address) if address else None


def malloc_totals() -> "tuple[int, int] | None":
    """The bytes that glibc's malloc has handed out, and those that it keeps free. `mallinfo` wraps at 4G."""
    if not (ffi := _ffi()):
        return None
    start, info, close, free = (
        _c_function(ffi, name) for name in ("open_memstream", "malloc_info", "fclose", "free")
    )
    if not (start and info and close and free):
        return None
    pointer, text, length = _c_types["pointer"], _c_types["text"](), _c_types["pointer"]()
    if not (address := start(ffi.byref(text), ffi.byref(length))):
        return None
    stream = pointer(address) if type(address) is int else address
    info(0, stream)
    close(stream)
    report = text.value or b""
    free(text)
    sizes = {}
    for line in report.rpartition(b"</heap>")[2].splitlines():  # such as <total type="rest" size="9"/>
        words = line.split(b'"')
        if len(words) >= 5:
            sizes[words[1]] = int(words[-2])
    if b"current" not in sizes:
        return None
    unused = sizes.get(b"fast", 0) + sizes.get(b"rest", 0)
    return sizes[b"current"] + sizes.get(b"mmap", 0) - unused, unused


def stored_locals(frame: "FrameType") -> "dict[str, Any] | None":
    """The copy of its locals that a frame of CPython 3.12 keeps, which it hides during a comprehension."""
    memory = attempt(os.open, "/proc/self/mem", os.O_RDONLY)  # a stale address is then no crash
    if memory is None:
        return None
    try:
        words = _words(memory, _words(memory, id(frame))[_FRAME_DATA])
    finally:
        os.close(memory)
    if (words[_CODE], words[_GLOBALS]) != (id(frame.f_code), id(frame.f_globals)) or not words[_LOCALS]:
        return None
    ffi = _ffi()
    return ffi.PyObj_FromPtr(words[_LOCALS]) if ffi else None


def _words(memory: int, address: int) -> "list[int]":
    data = attempt(os.pread, memory, 48, address) or b""
    return [int.from_bytes(data[start : start + 8], sys.byteorder) for start in range(0, 48, 8)]
