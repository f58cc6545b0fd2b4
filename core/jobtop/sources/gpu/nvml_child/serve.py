"""Answers each byte on standard input, which is a socket, with a GpuReading as one line of JSON.

The byte `!` asks for the details too.
"""

import ctypes
import json
import os
import resource
import signal
import threading

from . import library as nvml
from .device import Device
from .library import Fields
from .readers import Readers
from .xids import Xids

_PR_SET_PDEATHSIG, _PR_SET_NAME = 1, 15
_INIT_FAULTS = {
    nvml.LIB_RM_VERSION_MISMATCH: "driver/library version mismatch; reload the module or reboot",
    nvml.NO_PERMISSION: "this user has no permission to open /dev/nvidiactl",
}
_NO_DRIVER = nvml.LIBRARY_NOT_FOUND, nvml.DRIVER_NOT_LOADED


class Driver:
    def __init__(self) -> None:
        self._started = False
        self._devices: list[Device] = []
        self._readers = Readers()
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
        self._devices += [Device(index, self._xids) for index in range(len(self._devices), count)]
        return {"gpus": self._readers.read(self._devices[:count], detailed)}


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
