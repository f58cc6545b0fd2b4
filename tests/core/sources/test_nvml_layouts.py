"""The reader's function names, layouts and constants are those of NVIDIA's own binding."""

import ctypes
import re
import struct
from pathlib import Path

import pytest

from jobtop.sources.gpu.nvml_child import details, device, library, processes, sensors, xids

nvidia = pytest.importorskip("pynvml")

# Each layout, with NVIDIA's struct and the fields that the reader takes from it.
LAYOUTS = [
    (device._MEMORY_V1, "c_nvmlMemory_t", "total free"),
    (device._MEMORY_V2, "c_nvmlMemory_v2_t", "total reserved free"),
    (library.TWO_UINTS, "c_nvmlUtilization_t", "gpu memory"),
    (processes._ENTRY, "c_nvmlProcessInfo_v2_t", "pid usedGpuMemory"),
    (processes._LONG_ENTRY, "c_nvmlProcessDetail_v1_t", "pid usedGpuMemory"),
    (processes._BUSY_ENTRY, "c_nvmlProcessUtilizationSample_t", "pid timeStamp smUtil"),
    (sensors._TEMPERATURE, "c_nvmlTemperature_v1_t", "version sensorType temperature"),
    (
        details._FIELD,
        "c_nvmlFieldValue_t",
        "fieldId scopeId timestamp latencyUsec valueType nvmlReturn value",
    ),
    (xids._EVENT, "c_nvmlEventData_t", "device eventType eventData gpuInstanceId computeInstanceId"),
]
CONSTANTS = {
    "nvmlMemory_v2": struct.unpack("I", device._MEMORY_V2_START)[0],
    "nvmlTemperature_v1": struct.unpack("I", sensors._TEMPERATURE_START)[0],
    "nvmlEventTypeXidCriticalError": xids._XID,
    "NVML_CLOCK_SM": sensors.SM_CLOCK,
    "NVML_CLOCK_MEM": sensors.MEMORY_CLOCK,
    "NVML_MEMORY_ERROR_TYPE_CORRECTED": sensors._CORRECTED,
    "NVML_MEMORY_ERROR_TYPE_UNCORRECTED": sensors._UNCORRECTED,
    "NVML_VOLATILE_ECC": sensors._SINCE_DRIVER_LOAD,
    "NVML_PCIE_UTIL_TX_BYTES": details._SENT,
    "NVML_PCIE_UTIL_RX_BYTES": details._RECEIVED,
    "NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_TX": details._NVLINK_SENT,
    "NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_RX": details._NVLINK_RECEIVED,
    "NVML_PSTATE_UNKNOWN": details._UNKNOWN_STATE,
    "NVML_DEVICE_UUID_V2_BUFFER_SIZE": library._TEXT_BYTES,
    "NVML_DEVICE_NAME_V2_BUFFER_SIZE": library._TEXT_BYTES,
    **{f"NVML_COMPUTEMODE_{it.upper().replace('-', '_')}": n for n, it in details._COMPUTE_MODES.items()},
    **{
        f"NVML_ERROR_{name}": n
        for name, n in vars(library).items()
        if name[0] != "_" and type(n) is int and n
    },
}
THROTTLES = {
    "idle": "GpuIdle",
    "clock-setting": "ApplicationsClocksSetting",
    "power-cap": "SwPowerCap",
    "hardware": "HwSlowdown",
    "sync-boost": "SyncBoost",
    "thermal": "SwThermalSlowdown",
    "hardware-thermal": "HwThermalSlowdown",
    "power-brake": "HwPowerBrakeSlowdown",
    "display": "DisplayClockSetting",
}


@pytest.mark.parametrize(("ours", "name", "fields"), LAYOUTS, ids=[name for _, name, _ in LAYOUTS])
def test_each_field_is_read_from_where_nvidia_has_it(ours, name, fields):
    theirs = getattr(nvidia, name)
    data = bytes(range(ctypes.sizeof(theirs)))
    places = (getattr(theirs, field) for field in fields.split())
    assert ours.unpack(data) == tuple(int.from_bytes(data[it.offset :][: it.size], "little") for it in places)


def test_each_constant_has_nvidias_value():
    assert {name: getattr(nvidia, name) for name in CONSTANTS} == CONSTANTS


def test_each_reason_to_throttle_has_nvidias_bit():
    theirs = {why: getattr(nvidia, f"nvmlClocksThrottleReason{name}") for why, name in THROTTLES.items()}
    assert {why: 1 << sensors.THROTTLES.index(why) for why in THROTTLES} == theirs


def test_each_function_is_one_that_nvidia_calls():
    ours = "".join(file.read_text() for file in Path(library.__file__).parent.glob("*.py"))
    names = {*re.findall(r'"(nvml\w+)"', ours)}
    names |= {f"nvmlDeviceGet{kind}RunningProcesses_v3" for kind in processes._LISTS.values()}
    theirs = {*re.findall(r'"(nvml\w+)"', Path(nvidia.__file__).read_text())}
    assert names - theirs <= {"nvmlInit_v2", "nvmlEventSetWait"}  # only in nvml.h
