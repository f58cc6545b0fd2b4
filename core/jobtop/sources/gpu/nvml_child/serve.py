"""Answers each byte on standard input, which is a socket, with a GpuReading as one line of JSON.

The byte `!` asks for the details too.
"""

import contextlib
import ctypes
import json
import os
import resource
import signal
import threading
import time

from . import library as nvml
from .device import Device
from .library import Fields
from .xids import Xids

LATE_SECONDS = 2.0  # under the parent's timeout, so that one hung GPU is not blamed on the driver
TURN_SECONDS = 0.02  # GPUs take turns while they are quick, because threads that overlap cost more CPU

_PR_SET_PDEATHSIG, _PR_SET_NAME = 1, 15
_INIT_FAULTS = {
    nvml.LIB_RM_VERSION_MISMATCH: "driver/library version mismatch; reload the module or reboot",
    nvml.NO_PERMISSION: "this user has no permission to open /dev/nvidiactl",
}
_NO_DRIVER = nvml.LIBRARY_NOT_FOUND, nvml.DRIVER_NOT_LOADED


class Reader:
    """Reads one GPU on a thread of its own, so that a call that hangs holds up no other GPU."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self._detailed = False
        self._details: threading.Thread | None = None
        self._samples: list[Fields] = []
        self._deadline = 0.0
        self._asked, self._busy = threading.Lock(), threading.Lock()
        self._asked.acquire()
        threading.Thread(target=self._work, daemon=True).start()

    def ask(self, detailed: bool) -> None:
        self._detailed = detailed
        if self._busy.acquire(blocking=False):
            self._deadline = time.monotonic() + LATE_SECONDS
            self._asked.release()
            self._finishes_in(TURN_SECONDS)

    def answer(self) -> list[Fields]:
        if self._finishes_in(max(0, self._deadline - time.monotonic())):
            return self._samples
        return self._device.failed("it is not answering")

    def _finishes_in(self, seconds: float) -> bool:
        if finished := self._busy.acquire(timeout=seconds):
            self._busy.release()
        return finished

    def _work(self) -> None:
        while self._asked.acquire():
            self._samples = self._device.read(self._detailed)
            self._busy.release()
            if self._detailed and not (self._details and self._details.is_alive()):
                self._details = threading.Thread(target=self._device.read_details, daemon=True)
                with contextlib.suppress(RuntimeError):  # no new task can be started
                    self._details.start()


class Driver:
    def __init__(self) -> None:
        self._started = False
        self._readers: list[Reader] = []
        self._xids = Xids()

    def read(self, detailed: bool) -> Fields:
        try:
            if not self._started:
                nvml.call("nvmlInit_v2")
                self._started = True
            count = nvml.number("nvmlDeviceGetCount_v2")
        except nvml.NvmlError as error:
            if error.status in _NO_DRIVER:
                return {}
            return {"fault": _INIT_FAULTS.get(error.status, str(error))}
        self._readers += [Reader(Device(index, self._xids)) for index in range(len(self._readers), count)]
        for reader in self._readers[:count]:
            reader.ask(detailed)
        return {"gpus": [sample for reader in self._readers[:count] for sample in reader.answer()]}


def serve(parent: int) -> None:
    libc = ctypes.CDLL(None)
    libc.prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
    if os.getppid() != parent:  # it died before that took effect
        return
    libc.prctl(_PR_SET_NAME, b"jobtop-nvml")
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a library that crashes does so at every restart
    threading.excepthook = lambda _: os._exit(1)  # or a dead thread would pass for a hung GPU
    driver = Driver()
    encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode
    with open(0, "w", encoding="ascii") as answers:
        while asked := os.read(0, 1):
            print(encode(driver.read(asked == b"!")), file=answers, flush=True)
