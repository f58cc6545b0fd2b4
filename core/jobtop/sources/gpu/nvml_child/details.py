"""The figures of GpuDetails, which are read only while they are shown.

Each PCIe figure takes the driver 20 ms, so they are never read on the way to an answer.
"""

import ctypes
import struct
import time

from .library import Fields, Handle, NvmlError, call, first_of_two, newest, number, text
from .sensors import MEMORY_CLOCK, Gauges, measure

STALE_SECONDS = 5.0

_KIB = 1024
_SENT, _RECEIVED = 0, 1
_NVLINK_SENT, _NVLINK_RECEIVED, _ALL_LINKS = 138, 139, 0xFFFFFFFF
_FIELD = struct.Struct("IIqqIIQ")  # id, scope, timestamp, latency, type, status, value
_COMPUTE_MODES = {0: "default", 1: "exclusive-thread", 2: "prohibited", 3: "exclusive-process"}
_UNKNOWN_STATE = 32


def _cuda(_: Handle) -> str:
    version = number(newest("nvmlSystemGetCudaDriverVersion_v2", "nvmlSystemGetCudaDriverVersion"))
    return f"{version // 1000}.{version % 1000 // 10}"


def _performance_state(device: Handle) -> int | None:
    state = number("nvmlDeviceGetPerformanceState", device)
    return None if state == _UNKNOWN_STATE else state


_GAUGES: Gauges = {
    "driver": lambda _: text("nvmlSystemGetDriverVersion"),
    "cuda": _cuda,
    "fan": lambda device: number("nvmlDeviceGetFanSpeed", device),
    "memory_clock": lambda device: number("nvmlDeviceGetClockInfo", device, MEMORY_CLOCK),
    "performance_state": _performance_state,
    "compute_mode": lambda device: _COMPUTE_MODES.get(number("nvmlDeviceGetComputeMode", device)),
    "persistent": lambda device: bool(number("nvmlDeviceGetPersistenceMode", device)),
    "encoder": lambda device: first_of_two("nvmlDeviceGetEncoderUtilization", device),
    "decoder": lambda device: first_of_two("nvmlDeviceGetDecoderUtilization", device),
    "pcie_generation": lambda device: number("nvmlDeviceGetCurrPcieLinkGeneration", device),
    "pcie_width": lambda device: number("nvmlDeviceGetCurrPcieLinkWidth", device),
    "pcie_sent": lambda device: number("nvmlDeviceGetPcieThroughput", device, _SENT) * _KIB,
    "pcie_received": lambda device: number("nvmlDeviceGetPcieThroughput", device, _RECEIVED) * _KIB,
}


class Details:
    def __init__(self) -> None:
        self._latest: tuple[float, Fields] | None = None
        self._counters: dict[int, tuple[float, int]] = {}  # when each was read, and its KiB

    def latest(self) -> Fields | None:
        latest = self._latest
        return latest[1] if latest and time.monotonic() - latest[0] < STALE_SECONDS else None

    def read(self, device: Handle) -> None:
        links: Gauges = {
            "nvlink_sent": lambda device: self._nvlink(device, _NVLINK_SENT),
            "nvlink_received": lambda device: self._nvlink(device, _NVLINK_RECEIVED),
        }
        figures, unknown = measure({**_GAUGES, **links}, device)
        unknown |= {name: "not measured yet" for name in links if figures.get(name, 0) is None}
        self._latest = time.monotonic(), figures | {"unknown": unknown}

    def _nvlink(self, device: Handle, field: int) -> int | None:
        """Bytes a second over all links. The driver has only counters, so the first call gives None."""
        value = ctypes.create_string_buffer(struct.pack("II", field, _ALL_LINKS), _FIELD.size)
        call("nvmlDeviceGetFieldValues", device, 1, value)
        *_, status, total = _FIELD.unpack(value)
        if status:
            raise NvmlError(status)
        now, before = time.monotonic(), self._counters.get(field)
        self._counters[field] = now, total
        if not before or total < before[1] or now - before[0] > STALE_SECONDS:
            return None
        return int((total - before[1]) * _KIB / (now - before[0]))
