"""Reads one GPU into the fields of a GpuSample, or of one for each of its MIG instances."""

import contextlib
import struct

from . import library as nvml
from .details import Details
from .library import Fields, Handle, NvmlError, if_available
from .processes import ProcessLists
from .sensors import FIXED, SENSORS, Gauges, measure
from .xids import Xids

SLOW_EVERY = 5  # readings; only a sensor's lasting state is judged, and MIG mode changes on an empty GPU

# Memory that is "not supported" proves nothing by itself, so these are known by name.
_UNIFIED = "GB10", "Thor", "Orin"
_OLDER_DRIVER = nvml.FUNCTION_NOT_FOUND, nvml.ARGUMENT_VERSION_MISMATCH
_MEMORY_V1 = struct.Struct("QQ8x")  # total, free
_MEMORY_V2 = struct.Struct("8xQQQ8x")  # total, reserved, free
_MEMORY_V2_START = struct.pack("I", _MEMORY_V2.size | 2 << 24)
_IN_MIG_MODE = "not supported in MIG mode"
_LABELS: Gauges = {
    "name": lambda device: nvml.text("nvmlDeviceGetName", device),
    "minor": lambda device: nvml.number("nvmlDeviceGetMinorNumber", device),
}


class Device:
    def __init__(self, index: int, xids: Xids) -> None:
        self._index, self._xids = index, xids
        self._handle: Handle | None = None
        self._address: int | None = None  # of the last handle, by which the driver names it in events
        self._identity: Fields = {"index": index, "uuid": f"unknown-{index}", "name": "NVIDIA GPU"}
        self._shown = [self._identity]
        self._has_memory_v2 = True
        self._readings = 0
        self._mig = False
        self._fixed: tuple[Fields, dict[str, str]] = {}, {}
        self._sensors: Fields = {}
        self._used: int | None = None
        self._lists = ProcessLists()
        self._details = Details()

    def read(self, detailed: bool = False) -> list[Fields]:
        try:
            device = self._handle or self._open()
            thorough = detailed or self._readings % SLOW_EVERY == 0
            if thorough:
                self._read_slow(device)
            self._readings += 1
            samples = self._read_instances(device) or [self._read_whole(device, thorough)]
        except NvmlError as error:
            self._handle = None  # it may come back as another GPU
            if error.status == nvml.NO_PERMISSION:  # the count includes other people's GPUs
                return [identity | {"unknown": {"used": error.reason}} for identity in self._shown]
            return self.failed(str(error), lost=error.status == nvml.GPU_IS_LOST)
        for sample in samples:
            sample["xids"] = self._xids.of(self._address, sample.get("instance"))
            if detailed:
                sample["details"] = self._details.latest()
        return samples

    def read_details(self) -> None:
        if device := self._handle:
            self._details.read(device)

    def failed(self, fault: str, lost: bool = False) -> list[Fields]:
        return [
            shown
            | {"fault": fault, "lost": lost, "xids": self._xids.of(self._address, shown.get("instance"))}
            for shown in self._shown
        ]

    def _open(self) -> Handle:
        device = nvml.handle("nvmlDeviceGetHandleByIndex_v2", self._index)
        uuid = if_available(nvml.text, "nvmlDeviceGetUUID", device) or self._identity["uuid"]
        self._identity = self._identity | {"uuid": uuid} | measure(_LABELS, device)[0]
        if "instance" not in self._shown[0]:
            self._shown = [self._identity]
        self._fixed = measure({**FIXED, "xids": self._xids.watch}, device)
        self._handle, self._address, self._readings = device, device.value, 0
        return device

    def _read_slow(self, device: Handle) -> None:
        with contextlib.suppress(NvmlError):  # most GPUs have no MIG
            self._mig = nvml.first_of_two("nvmlDeviceGetMigMode", device) == 1
        figures, unknown = measure(SENSORS, device)
        self._sensors = self._fixed[0] | figures | {"unknown": self._fixed[1] | unknown}

    def _read_whole(self, device: Handle, thorough: bool) -> Fields:
        self._shown = [self._identity]
        sample = self._identity | self._sensors
        self._add_memory(sample, device)
        try:
            rates = nvml.read("nvmlDeviceGetUtilizationRates", nvml.TWO_UINTS, device)
            sample["utilization"], sample["memory_utilization"] = rates
        except NvmlError as error:
            _explain(sample, "utilization", _IN_MIG_MODE if self._mig else error.reason)
        # A process that comes or goes moves the memory in use.
        thorough = thorough or self._used is None or sample.get("used") != self._used
        self._used = sample.get("used")
        sample["processes"] = processes = self._lists.read([device], thorough)
        if processes:
            self._lists.add_utilization(device, processes, idle=sample.get("utilization") == 0)
        return sample

    def _read_instances(self, device: Handle) -> list[Fields]:
        """The fields of each MIG instance, for which the driver reports no utilisation."""
        if not self._mig or not (instances := _instances(device)):
            return []
        self._shown = [
            self._identity
            | {
                "instance": instance,
                "uuid": if_available(nvml.text, "nvmlDeviceGetUUID", handles[0])
                or f"{self._identity['uuid']}/{instance}",
                "name": if_available(nvml.text, "nvmlDeviceGetName", handles[0]) or self._identity["name"],
            }
            for instance, handles in instances.items()
        ]
        samples = [identity | self._sensors for identity in self._shown]
        for sample, handles in zip(samples, instances.values(), strict=True):
            self._add_memory(sample, handles[0])
            sample["processes"] = self._lists.read(handles, thorough=True)
            _explain(sample, "utilization", _IN_MIG_MODE)
        return samples

    def _add_memory(self, sample: Fields, device: Handle) -> None:
        try:
            total, reserved, free = self._memory(device)
        except NvmlError as error:
            if error.status not in nvml.UNAVAILABLE:
                raise
            named = any(name in self._identity["name"].split() for name in _UNIFIED)
            sample["unified"] = named and error.status == nvml.NOT_SUPPORTED
            _explain(sample, "used", error.reason)
            return
        sample |= {"used": total - free, "total": total, "reserved": reserved} if total else {"unified": True}

    def _memory(self, device: Handle) -> tuple[int, int | None, int]:
        """The total, the driver's reserve, and what is free."""
        if self._has_memory_v2:
            try:
                total, reserved, free = nvml.read(
                    "nvmlDeviceGetMemoryInfo_v2", _MEMORY_V2, device, start=_MEMORY_V2_START
                )
            except NvmlError as error:
                if error.status not in _OLDER_DRIVER:
                    raise
                self._has_memory_v2 = False
            else:
                return total, reserved, free
        total, free = nvml.read("nvmlDeviceGetMemoryInfo", _MEMORY_V1, device)
        return total, None, free


def _instances(device: Handle) -> dict[int, list[Handle]]:
    """The compute instances of each GPU instance, which share its memory. Handles go stale."""
    instances: dict[int, list[Handle]] = {}
    for slot in range(if_available(nvml.number, "nvmlDeviceGetMaxMigDeviceCount", device) or 0):
        part = if_available(nvml.handle, "nvmlDeviceGetMigDeviceHandleByIndex", device, slot)
        if part and (instance := if_available(nvml.number, "nvmlDeviceGetGpuInstanceId", part)) is not None:
            instances.setdefault(instance, []).append(part)
    return dict(sorted(instances.items()))


def _explain(sample: Fields, figure: str, reason: str) -> None:
    sample["unknown"] = sample["unknown"] | {figure: reason}
