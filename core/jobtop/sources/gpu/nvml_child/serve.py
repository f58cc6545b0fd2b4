"""Answers each byte on standard input, which is a socket, with a GpuReading as one line of JSON."""

import ctypes
import json
import os
import resource
import signal
import threading
import time

import pynvml

from .device import Device
from .processes import Fields

LATE_SECONDS = 2.0  # under the parent's timeout, so that one hung GPU is not blamed on the driver
TURN_SECONDS = 0.02  # GPUs take turns while they are quick, because threads that overlap cost more CPU

_PR_SET_PDEATHSIG, _PR_SET_NAME = 1, 15
_INIT_FAULTS = {
    pynvml.NVML_ERROR_LIB_RM_VERSION_MISMATCH: "driver/library version mismatch; reload the module or reboot",
    pynvml.NVML_ERROR_NO_PERMISSION: "this user has no permission to open /dev/nvidiactl",
}
_NO_DRIVER = pynvml.NVML_ERROR_LIBRARY_NOT_FOUND, pynvml.NVML_ERROR_DRIVER_NOT_LOADED


class Reader:
    """Reads one GPU on a thread of its own, so that a call that hangs holds up no other GPU."""

    def __init__(self, index: int) -> None:
        self._device = Device(index)
        self._samples: list[Fields] = []
        self._deadline = 0.0
        self._asked, self._busy = threading.Lock(), threading.Lock()
        self._asked.acquire()
        threading.Thread(target=self._work, daemon=True).start()

    def ask(self) -> None:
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
            self._samples = self._device.read()
            self._busy.release()


class Driver:
    def __init__(self) -> None:
        self._started = False
        self._readers: list[Reader] = []

    def read(self) -> Fields:
        try:
            if not self._started:
                pynvml.nvmlInit()
                self._started = True
            count = pynvml.nvmlDeviceGetCount()
        except pynvml.NVMLError as error:
            if error.value in _NO_DRIVER:
                return {}
            return {"fault": _INIT_FAULTS.get(error.value, str(error))}
        self._readers += map(Reader, range(len(self._readers), count))
        for reader in self._readers[:count]:
            reader.ask()
        return {"gpus": [sample for reader in self._readers[:count] for sample in reader.answer()]}


def serve(parent: int) -> None:
    libc = ctypes.CDLL(None)
    libc.prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
    if os.getppid() != parent:  # it died before that took effect
        return
    libc.prctl(_PR_SET_NAME, b"jobtop-nvml")
    if hasattr(libc, "malloc_trim"):
        libc.malloc_trim(0)  # compiling the binding, where no bytecode is cached, leaves 10 MiB behind
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a library that crashes does so at every restart
    threading.excepthook = lambda _: os._exit(1)  # or a dead thread would pass for a hung GPU
    driver = Driver()
    encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode
    with open(0, "w", encoding="ascii") as answers:
        while os.read(0, 1):
            print(encode(driver.read()), file=answers, flush=True)
