"""Collects Xid errors, which the driver gives only as events, on a thread that sleeps until one comes."""

import ctypes
import struct
import threading
import time

from .library import Fields, Handle, call, function, handle, newest

WAIT_MILLISECONDS = 60_000
RETRY_SECONDS = 1.0  # with a lost GPU, each wait fails at once

_XID = 0x8
_EVENT = struct.Struct("PQQII")  # device, type, Xid, GPU instance, compute instance
_NO_INSTANCE = 0xFFFFFFFF


class Xids:
    def __init__(self) -> None:
        self._set: Handle | None = None
        self._lock = threading.Lock()
        self._watched: set[int | None] = set()
        self._seen: dict[int | None, dict[tuple[int, int], float]] = {}  # by device, then Xid and instance

    def watch(self, device: Handle) -> None:
        """Collect this GPU's errors from now on. Raises NvmlError if the driver cannot report them."""
        with self._lock:
            if self._set is None:
                self._set = handle("nvmlEventSetCreate")
        call("nvmlDeviceRegisterEvents", device, ctypes.c_ulonglong(_XID), self._set)
        with self._lock:
            if not self._watched:
                threading.Thread(target=self._collect, daemon=True).start()
            self._watched.add(device.value)

    def of(self, device: int | None, instance: int | None) -> list[Fields] | None:
        """The latest of each Xid that struck this GPU or MIG instance, or None if it is not watched."""
        if device not in self._watched:
            return None
        return [
            {"code": code, "clock": clock}
            for (code, struck), clock in self._seen.get(device, {}).items()
            if instance is None or struck in (instance, _NO_INSTANCE)
        ]

    def _collect(self) -> None:
        wait = function(newest("nvmlEventSetWait_v2", "nvmlEventSetWait"))
        while wait:
            started = time.monotonic()
            event = ctypes.create_string_buffer(_EVENT.pack(0, 0, 0, _NO_INSTANCE, 0), _EVENT.size)
            status = wait(self._set, event, WAIT_MILLISECONDS)
            device, kind, code, instance, _ = _EVENT.unpack(event)
            if status:
                time.sleep(max(0, started + RETRY_SECONDS - time.monotonic()))
            elif kind == _XID:
                # A new dict, since other threads go through the old one.
                clock = round(time.clock_gettime(time.CLOCK_BOOTTIME), 2)
                self._seen[device] = self._seen.get(device, {}) | {(code, instance): clock}
