"""Calls NVIDIA's library. Names, layouts and units are those of nvml.h.

It does without the `pynvml` module, which three packages install, each over the others.
"""

import ctypes
import functools
import struct
from collections.abc import Callable
from typing import Any

Fields = dict[str, Any]
Handle = ctypes.c_void_p

SUCCESS, INVALID_ARGUMENT, NOT_SUPPORTED, NO_PERMISSION, NOT_FOUND, INSUFFICIENT_SIZE = 0, 2, 3, 4, 6, 7
DRIVER_NOT_LOADED, LIBRARY_NOT_FOUND, FUNCTION_NOT_FOUND, GPU_IS_LOST = 9, 12, 13, 15
LIB_RM_VERSION_MISMATCH, ARGUMENT_VERSION_MISMATCH = 18, 25

# Why a GPU that works may have no such figure.
UNAVAILABLE = {
    NOT_SUPPORTED: "not supported",
    NO_PERMISSION: "no permission",
    NOT_FOUND: "not supported",
    FUNCTION_NOT_FOUND: "the driver is too old",
    INVALID_ARGUMENT: "not supported",  # also a MIG instance that was removed a moment ago
}
UINT, TWO_UINTS, ULONGLONG, POINTER = map(struct.Struct, ("I", "II", "Q", "P"))
_TEXT_BYTES = 96


class NvmlError(Exception):
    def __init__(self, status: int) -> None:
        super().__init__(status)
        self.status = status

    def __str__(self) -> str:
        return _describe(self.status)

    @property
    def reason(self) -> str:
        """Why the figure that was asked for is missing."""
        return UNAVAILABLE.get(self.status) or str(self)


@functools.cache
def load() -> Any:
    try:
        return ctypes.CDLL("libnvidia-ml.so.1")
    except OSError:
        raise NvmlError(LIBRARY_NOT_FOUND) from None


@functools.cache
def function(name: str) -> Any:
    """The function, or None if this driver lacks it."""
    return getattr(load(), name, None)


def call(name: str, *arguments: object) -> None:
    found = function(name)
    if status := found(*arguments) if found else FUNCTION_NOT_FOUND:
        raise NvmlError(status)


def newest(*names: str) -> str:
    """The first of these names that the driver has, or else the last."""
    return next((name for name in names if function(name)), names[-1])


def read(name: str, layout: struct.Struct, *arguments: object, start: bytes = b"") -> tuple[int, ...]:
    """What a call writes through its last argument, which holds `start` beforehand."""
    out = ctypes.create_string_buffer(start, layout.size)
    call(name, *arguments, out)
    return layout.unpack(out)


def number(name: str, *arguments: object) -> int:
    return read(name, UINT, *arguments)[0]


def first_of_two(name: str, device: Handle) -> int:
    """The first result of a call that has two."""
    first, second = (ctypes.create_string_buffer(UINT.size) for _ in range(2))
    call(name, device, first, second)
    return int(UINT.unpack(first)[0])


def handle(name: str, *arguments: object) -> Handle:
    return Handle(read(name, POINTER, *arguments)[0])


def text(name: str, *arguments: object) -> str:
    out = ctypes.create_string_buffer(_TEXT_BYTES)
    call(name, *arguments, out, _TEXT_BYTES)
    return out.value.decode(errors="replace")


def if_available(ask: Callable[..., Any], *arguments: object) -> Any:
    """The result, or None where this driver, GPU or user has no such value. Other errors are raised."""
    try:
        return ask(*arguments)
    except NvmlError as error:
        if error.status in UNAVAILABLE:
            return None
        raise


@functools.cache
def _describe(status: int) -> str:
    if describe := function("nvmlErrorString"):
        describe.restype = ctypes.c_char_p
        return str((describe(status) or b"Unknown Error").decode(errors="replace"))
    return f"error {status}"
