"""The processes on a GPU, as the fields of GpuProcess."""

import ctypes
import functools
import struct
import time
from typing import Any

from . import library as nvml
from .library import Fields, Handle, function

_LISTS = {"graphics": "Graphics", "compute": "Compute", "mps": "MPSCompute"}  # a later role wins
_ENTRY_V1, _ENTRY, _LONG_ENTRY = map(struct.Struct, ("IQ", "IQ8x", "IQ16x"))  # pid, bytes
_BUSY_ENTRY = struct.Struct("IQI12x")  # pid, microseconds, percent
_WIDEST = 32  # bytes; space for it means that a layout we mistake cannot overrun the buffer
_IMPLAUSIBLE = 1 << 50  # a pebibyte; "not available" is all ones
_BUSY_SECONDS = 2  # the driver takes a sample at least once a second
_ATTEMPTS = 4  # a list can grow between learning its size and reading it


class ProcessLists:
    def __init__(self) -> None:
        self._buffer = ctypes.create_string_buffer(128 * _WIDEST)
        self._last: dict[str, list[tuple[int, ...]] | None] = {}

    def read(self, handles: list[Handle], thorough: bool) -> list[Fields] | None:
        """The processes on these devices, each listed once, or None if the driver does not say.

        Unless `thorough`, the lists that seldom matter are as they were last read.
        """
        merged: dict[int, Fields] = {}
        for role, kind in _LISTS.items():
            if thorough or role == "compute" or (role == "mps" and self._last.get(role)):
                self._last[role] = self._entries(kind, handles, is_needed=role == "compute")
            entries = self._last.get(role)
            if entries is None and role == "compute":
                return None
            for position, (pid, size) in enumerate(entries or ()):
                key = pid or ~position  # 0 stands for any process that has no pid in this namespace
                process = merged.setdefault(key, {"pid": pid, "memory": None})
                process["role"] = role
                # A CUDA context takes memory, but in a container some drivers give each a size of 0.
                if size < _IMPLAUSIBLE and (size or role == "graphics"):
                    process["memory"] = max(size, process["memory"] or 0)
        return [merged[key] for key in sorted(merged)]

    def add_utilization(self, handle: Handle, processes: list[Fields], idle: bool) -> None:
        """Add each process's utilisation. The driver names only those that work, if it can tell."""
        call = function("nvmlDeviceGetProcessUtilization")
        if not call:
            return
        since = ctypes.c_ulonglong(int((time.time() - _BUSY_SECONDS) * 1e6))
        ctypes.memset(self._buffer, 0, len(self._buffer))  # some drivers count entries that they do not write
        status, entries = self._fetch(lambda count, out: call(handle, out, count, since), _BUSY_ENTRY)
        latest = {pid: percent for pid, _, percent in sorted(entries) if pid and percent <= 100}
        idle = idle and status in (nvml.SUCCESS, nvml.NOT_FOUND)
        # In a container, some drivers list its own pids but give the utilisation under the host's.
        all_named = latest and latest.keys() <= {process["pid"] for process in processes}
        for process in processes:
            if (pid := process["pid"]) in latest:
                process["utilization"] = latest[pid]
            elif pid and (idle or (all_named and process["role"] != "mps")):  # MPS's server gets their share
                process["utilization"] = 0

    def _entries(self, kind: str, handles: list[Handle], is_needed: bool) -> list[tuple[int, ...]] | None:
        call, layout = _list_call(kind)
        if not call:
            return None
        entries = []
        for handle in handles:
            status, found = self._fetch(functools.partial(call, handle), layout)
            if status != nvml.SUCCESS:
                if is_needed and status not in (*nvml.UNAVAILABLE, nvml.INSUFFICIENT_SIZE):
                    raise nvml.NvmlError(status)
                return None
            entries += found
        return entries

    def _fetch(self, call: Any, layout: struct.Struct) -> tuple[int, list[tuple[int, ...]]]:
        for _ in range(_ATTEMPTS):
            capacity = len(self._buffer) // _WIDEST
            room = ctypes.create_string_buffer(nvml.UINT.pack(capacity), nvml.UINT.size)
            status = call(room, self._buffer)
            (count,) = nvml.UINT.unpack(room)
            if status == nvml.SUCCESS:
                return status, list(layout.iter_unpack(memoryview(self._buffer)[: count * layout.size]))
            if status != nvml.INSUFFICIENT_SIZE:
                break
            self._buffer = ctypes.create_string_buffer(2 * max(capacity, count) * _WIDEST)
        return status, []


@functools.cache
def _list_call(kind: str) -> tuple[Any, struct.Struct]:
    """The newest version of a list that this driver has, and the layout of its entries."""
    name = f"nvmlDeviceGet{kind}RunningProcesses"
    if call := function(f"{name}_v3"):
        # Some drivers put confidential memory in each entry, before it got a call of its own.
        longer = function("nvmlDeviceGetConfComputeMemSizeInfo") and not function(
            "nvmlDeviceGetRunningProcessDetailList"
        )
        return call, _LONG_ENTRY if longer else _ENTRY
    if call := function(f"{name}_v2"):
        return call, _ENTRY
    return function(name), _ENTRY_V1
