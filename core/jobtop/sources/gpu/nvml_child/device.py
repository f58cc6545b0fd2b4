"""Reads one GPU into the fields of a GpuSample, or of one for each of its MIG instances."""

from collections.abc import Callable
from typing import Any

import pynvml

from .processes import UNAVAILABLE, Fields, ProcessLists

SLOW_EVERY = 5  # readings; nothing is judged by the sensors, and MIG mode changes only on an empty GPU

# Memory that is "not supported" proves nothing by itself, so these are known by name.
_UNIFIED = "GB10", "Thor", "Orin"
_OLDER_DRIVER = pynvml.NVML_ERROR_FUNCTION_NOT_FOUND, pynvml.NVML_ERROR_ARGUMENT_VERSION_MISMATCH


class Device:
    def __init__(self, index: int) -> None:
        self._index = index
        self._handle: object = None
        self._identity: Fields = {"index": index, "uuid": f"unknown-{index}", "name": "NVIDIA GPU"}
        self._shown = [self._identity]
        self._memory_version = pynvml.nvmlMemory_v2
        self._readings = 0
        self._mig = False
        self._sensors: Fields = {}
        self._lists = ProcessLists()

    def read(self) -> list[Fields]:
        try:
            if self._handle is None:
                self._open()
            if self._readings % SLOW_EVERY == 0:
                self._read_slow()
            self._readings += 1
            return self._read_instances() or [self._read_whole()]
        except pynvml.NVMLError as error:
            self._handle = None  # it may come back as another GPU
            if error.value == pynvml.NVML_ERROR_NO_PERMISSION:  # the count includes other people's GPUs
                return self._shown
            return self.failed(str(error))

    def failed(self, fault: str) -> list[Fields]:
        return [identity | {"fault": fault} for identity in self._shown]

    def _open(self) -> None:
        handle = pynvml.nvmlDeviceGetHandleByIndex(self._index)
        self._identity = {
            "index": self._index,
            "uuid": _if_available(pynvml.nvmlDeviceGetUUID, handle) or self._identity["uuid"],
            "name": _if_available(pynvml.nvmlDeviceGetName, handle) or self._identity["name"],
            "minor": _if_available(pynvml.nvmlDeviceGetMinorNumber, handle),
        }
        if "instance" not in self._shown[0]:
            self._shown = [self._identity]
        self._handle, self._readings = handle, 0

    def _read_slow(self) -> None:
        mode = _if_available(pynvml.nvmlDeviceGetMigMode, self._handle)
        self._mig = bool(mode) and mode[0] == pynvml.NVML_DEVICE_MIG_ENABLE
        milliwatts = _gauge(pynvml.nvmlDeviceGetPowerUsage, self._handle)
        limit = _gauge(pynvml.nvmlDeviceGetEnforcedPowerLimit, self._handle)
        self._sensors = {
            "temperature": _gauge(pynvml.nvmlDeviceGetTemperature, self._handle, pynvml.NVML_TEMPERATURE_GPU),
            "power": None if milliwatts is None else round(milliwatts / 1000),
            "power_limit": None if limit is None else round(limit / 1000),
        }

    def _read_whole(self) -> Fields:
        self._shown = [self._identity]
        sample = self._identity | self._memory(self._handle) | self._sensors
        rates = _gauge(pynvml.nvmlDeviceGetUtilizationRates, self._handle)
        sample["utilization"] = rates.gpu if rates else None
        sample["processes"] = processes = self._lists.read([self._handle])
        if processes:
            self._lists.add_utilization(self._handle, processes, idle=sample["utilization"] == 0)
        return sample

    def _read_instances(self) -> list[Fields]:
        """The fields of each MIG instance, for which the driver reports no utilisation."""
        if not self._mig or not (instances := self._instances()):
            return []
        self._shown = [
            self._identity
            | {
                "instance": instance,
                "uuid": _if_available(pynvml.nvmlDeviceGetUUID, handles[0])
                or f"{self._identity['uuid']}/{instance}",
                "name": _if_available(pynvml.nvmlDeviceGetName, handles[0]) or self._identity["name"],
            }
            for instance, handles in instances.items()
        ]
        return [
            identity | self._sensors | self._memory(handles[0]) | {"processes": self._lists.read(handles)}
            for identity, handles in zip(self._shown, instances.values(), strict=True)
        ]

    def _instances(self) -> dict[int, list[object]]:
        """The compute instances of each GPU instance, which share its memory. Handles go stale."""
        instances: dict[int, list[object]] = {}
        for slot in range(_if_available(pynvml.nvmlDeviceGetMaxMigDeviceCount, self._handle) or 0):
            handle = _if_available(pynvml.nvmlDeviceGetMigDeviceHandleByIndex, self._handle, slot)
            if handle and (instance := _if_available(pynvml.nvmlDeviceGetGpuInstanceId, handle)) is not None:
                instances.setdefault(instance, []).append(handle)
        return dict(sorted(instances.items()))

    def _memory(self, handle: object) -> Fields:
        try:
            memory = pynvml.nvmlDeviceGetMemoryInfo(handle, self._memory_version)
        except pynvml.NVMLError as error:
            if self._memory_version and error.value in _OLDER_DRIVER:
                self._memory_version = None
                return self._memory(handle)
            if error.value not in UNAVAILABLE:
                raise
            named = any(name in self._identity["name"].split() for name in _UNIFIED)
            return {"unified": named and error.value == pynvml.NVML_ERROR_NOT_SUPPORTED}
        if not (total := memory.total):
            return {"unified": True}
        reserved = memory.reserved if self._memory_version else None
        return {"used": total - memory.free, "total": total, "reserved": reserved}


def _if_available(call: Callable[..., Any], *arguments: object) -> Any:
    """The call's result, or None where this driver, GPU or user has no such value.

    Other errors are raised.
    """
    try:
        return call(*arguments)
    except pynvml.NVMLError as error:
        if error.value in UNAVAILABLE:
            return None
        raise


def _gauge(call: Callable[..., Any], *arguments: object) -> Any:
    """The call's result, or None on any error: a broken sensor must not hide a GPU's memory."""
    try:
        return call(*arguments)
    except pynvml.NVMLError:
        return None
