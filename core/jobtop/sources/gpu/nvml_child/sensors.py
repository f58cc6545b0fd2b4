"""The cheap figures of a whole GPU that findings rest on, by their names in GpuSample."""

import struct
from collections.abc import Callable, Mapping

from .library import ULONGLONG, Fields, Handle, NvmlError, function, newest, number, read

Gauges = Mapping[str, Callable[[Handle], object]]

SM_CLOCK, MEMORY_CLOCK = 1, 2
_CORRECTED, _UNCORRECTED, _SINCE_DRIVER_LOAD = 0, 1, 0
_TEMPERATURE = struct.Struct("IIi")  # version, sensor, degrees
_TEMPERATURE_START = struct.pack("I", _TEMPERATURE.size | 1 << 24)
# One for each bit, from the lowest.
THROTTLES = (
    "idle", "clock-setting", "power-cap", "hardware", "sync-boost", "thermal", "hardware-thermal",
    "power-brake", "display", "board-limit", "reliability",
)  # fmt: skip


def measure(gauges: Gauges, device: Handle) -> tuple[Fields, dict[str, str]]:
    """The figures, and why each of the others is missing. A broken sensor costs only its own figure."""
    figures, unknown = {}, {}
    for name, gauge in gauges.items():
        try:
            figures[name] = gauge(device)
        except NvmlError as error:
            unknown[name] = error.reason
    return figures, unknown


def _temperature(device: Handle) -> int:
    if function("nvmlDeviceGetTemperature"):  # deprecated, but every driver so far has it
        return number("nvmlDeviceGetTemperature", device, 0)
    return read("nvmlDeviceGetTemperatureV", _TEMPERATURE, device, start=_TEMPERATURE_START)[2]


def _throttled(device: Handle) -> list[str]:
    name = newest("nvmlDeviceGetCurrentClocksEventReasons", "nvmlDeviceGetCurrentClocksThrottleReasons")
    (bits,) = read(name, ULONGLONG, device)
    known = [reason for bit, reason in enumerate(THROTTLES) if bits >> bit & 1]
    return [*known, "other"] if bits >> len(THROTTLES) else known


def _ecc_errors(device: Handle, kind: int) -> int:
    return read("nvmlDeviceGetTotalEccErrors", ULONGLONG, device, kind, _SINCE_DRIVER_LOAD)[0]


FIXED: Gauges = {"max_sm_clock": lambda device: number("nvmlDeviceGetMaxClockInfo", device, SM_CLOCK)}
SENSORS: Gauges = {
    "temperature": _temperature,
    "power": lambda device: round(number("nvmlDeviceGetPowerUsage", device) / 1000),
    "power_limit": lambda device: round(number("nvmlDeviceGetEnforcedPowerLimit", device) / 1000),
    "sm_clock": lambda device: number("nvmlDeviceGetClockInfo", device, SM_CLOCK),
    "throttled": _throttled,
    "ecc_corrected": lambda device: _ecc_errors(device, _CORRECTED),
    "ecc_uncorrected": lambda device: _ecc_errors(device, _UNCORRECTED),
}
