"""Reads GPUs on other threads, so that a call that hangs holds up no other GPU.

One thread reads them all while they are quick, because each switch of threads costs as much as a GPU's
calls. When it is slow, another takes the GPUs that are left.
"""

import collections
import contextlib
import threading
import time

from .device import Device
from .library import Fields

LATE_SECONDS = 2.0  # under the parent's timeout, so that one hung GPU is not blamed on the driver
TURN_SECONDS = 0.05  # before another thread joins in


class Readers:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._asked, self._finished = threading.Condition(self._lock), threading.Condition(self._lock)
        self._waiting: collections.deque[Device] = collections.deque()
        self._deadlines: dict[Device, float] = {}  # of those that are waiting or being read
        self._samples: dict[Device, list[Fields]] = {}
        self._idle = 0
        self._detailed = False
        self._detail_threads: dict[Device, threading.Thread] = {}

    def read(self, devices: list[Device], detailed: bool) -> list[Fields]:
        with self._lock:
            self._detailed, deadline = detailed, time.monotonic() + LATE_SECONDS
            for device in devices:
                if device not in self._deadlines:  # else it is still in a call of an earlier reading
                    self._deadlines[device] = deadline
                    self._waiting.append(device)
            while (left := max(self._deadlines.values(), default=0) - time.monotonic()) > 0:
                if self._waiting:
                    self._add_thread()
                self._finished.wait(min(left, TURN_SECONDS) if self._waiting else left)
            late = set(self._deadlines)
        return [
            sample
            for device in devices
            for sample in (device.failed("it is not answering") if device in late else self._samples[device])
        ]

    def _add_thread(self) -> None:
        if self._idle:
            self._asked.notify()
        else:
            threading.Thread(target=self._work, daemon=True).start()

    def _work(self) -> None:
        while device := self._next():
            samples = device.read(self._detailed)
            if self._detailed:
                self._read_details(device)
            with self._lock:
                self._samples[device] = samples
                del self._deadlines[device]

    def _next(self) -> Device:
        with self._lock:
            while not self._waiting:
                self._finished.notify()
                self._idle += 1
                self._asked.wait()
                self._idle -= 1
            return self._waiting.popleft()

    def _read_details(self, device: Device) -> None:
        if not ((thread := self._detail_threads.get(device)) and thread.is_alive()):
            thread = self._detail_threads[device] = threading.Thread(target=device.read_details, daemon=True)
            with contextlib.suppress(RuntimeError):  # no new task can be started
                thread.start()
