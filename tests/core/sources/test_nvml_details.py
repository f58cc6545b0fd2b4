"""Errors and costly figures, and that the stand-in driver and the reader agree with NVIDIA's own binding."""

import contextlib
import json
import os
import subprocess
import sys
from typing import get_args

import pytest

from jobtop.config import Config
from jobtop.remote.feed import RemoteFeed
from jobtop.sample.gpu import GpuDetails, Throttle
from jobtop.sources.gpu import nvml as source
from jobtop.sources.gpu.nvml_child.sensors import THROTTLES
from jobtop.sources.linux.procfs import Procfs
from tests.support.gpus import StandInDriver, watching
from tests.support.hosts import FakeTransport
from tests.support.processes import JOBTOP, wait_until

G = 1 << 30
BINDING = """
import contextlib
import json, pynvml as n
n.nvmlInit()
h, events = n.nvmlDeviceGetHandleByIndex(0), n.nvmlEventSetCreate()
n.nvmlDeviceRegisterEvents(h, n.nvmlEventTypeXidCriticalError, events)
fields = n.NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_TX, n.NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_RX
sent, received = n.nvmlDeviceGetFieldValues(h, [(field, 0xFFFFFFFF) for field in fields])
print(json.dumps([
    n.nvmlDeviceGetClockInfo(h, n.NVML_CLOCK_SM), n.nvmlDeviceGetClockInfo(h, n.NVML_CLOCK_MEM),
    n.nvmlDeviceGetTotalEccErrors(h, n.NVML_MEMORY_ERROR_TYPE_UNCORRECTED, n.NVML_VOLATILE_ECC),
    n.nvmlDeviceGetPcieThroughput(h, n.NVML_PCIE_UTIL_TX_BYTES), n.nvmlDeviceGetEncoderUtilization(h)[0],
    n.nvmlDeviceGetCurrentClocksEventReasons(h) == n.nvmlClocksThrottleReasonHwPowerBrakeSlowdown,
    n.nvmlEventSetWait(events, 0).eventData, sent.value.ullVal > 0, received.value.ullVal,
]))
"""
BUSY = "gpu 0 clock=705 memclock=2619 uncorrected=2 throttle=0x80 tx=2M rx=3M nvtx=8G nvrx=0 encoder=7"


@pytest.fixture
def driver(tmp_path, monkeypatch):
    monkeypatch.setattr(source, "RESTART_SECONDS", (0.2,))
    return StandInDriver(tmp_path, BUSY, "gpu 1").install(monkeypatch)


def shown(nvml, condition):
    """The first reading that meets the condition, while the details are wanted."""
    return nvml.until(lambda reading: nvml.want_details() or (reading.gpus and condition(reading.gpus)))


def codes(reading):
    return [[xid.code for xid in gpu.xids or ()] for gpu in reading.gpus]


def test_nvidias_binding_reads_from_the_stand_in_what_its_state_says(driver):
    pytest.importorskip("pynvml")
    driver.set(BUSY, "xid 0 48")
    read = json.loads(subprocess.check_output([sys.executable, "-c", BINDING]))
    assert read == [705, 2619, 2, 2048, 7, True, 48, True, 0]


def test_the_sample_has_a_name_for_each_reason_to_throttle():
    assert {*THROTTLES, "other"} == set(get_args(Throttle))


@pytest.mark.parametrize("version", [470, 570])
def test_reads_why_the_clocks_are_down_even_for_a_reason_that_is_new(tmp_path, monkeypatch, version):
    StandInDriver(tmp_path, "gpu 0 throttle=0x100084", version=version).install(monkeypatch)
    with watching() as nvml:
        assert nvml.until(lambda r: r.gpus).gpus[0].throttled == ("power-cap", "power-brake", "other")


def test_details_are_read_only_while_they_are_wanted(driver, monkeypatch):
    monkeypatch.setattr(source, "DETAILS_SECONDS", 0.3)
    with watching() as nvml:
        assert nvml.until(lambda r: r.gpus).gpus[0].details is None
        details = shown(nvml, lambda gpus: gpus[0].details and gpus[0].details.nvlink_sent).gpus[0].details
        assert details.nvlink_sent > G
        assert details == GpuDetails(
            "570.86.15", "12.8", None, 2619, 0, "default", True, 7, 0, 4, 16, 2 << 20, 3 << 20,
            details.nvlink_sent, 0, {"fan": "not supported"},
        )  # fmt: skip
        nvml.until(lambda r: r.gpus[0].details is None)


def test_a_costly_call_is_not_made_unless_it_is_wanted(driver):
    driver.set(BUSY, *(f"fault crash {call}" for call in ("Pcie", "FieldValues", "Fan")))
    with watching() as nvml:
        assert nvml.reading(wait=60).gpus[0].sm_clock == 705
        nvml.until(lambda r: nvml.want_details() or "crashed" in (r.fault or ""))


@pytest.mark.parametrize("fault", ["hang Pcie", "slow 3000 Pcie", "hang EventSetWait"])
def test_a_costly_call_or_a_wait_that_is_slow_holds_up_no_reading(driver, fault):
    driver.set("gpu 0", f"fault {fault}")
    with watching() as nvml:
        for size in 1, 2, 3:
            driver.set(f"gpu 0 used={size}G", f"fault {fault}")
            assert not shown(nvml, lambda gpus, size=size: gpus[0].used == size * G).gpus[0].fault


def test_each_missing_figure_has_its_reason(driver):
    driver.set("gpu 0", "fault denied Ecc", "fault error Pcie", "fault denied RegisterEvents")
    with watching() as nvml:
        (gpu,) = shown(nvml, lambda gpus: gpus[0].details).gpus
    assert (gpu.ecc_uncorrected, gpu.xids, gpu.details.pcie_sent, gpu.fault) == (None, None, None, None)
    assert gpu.unknown == dict.fromkeys(["ecc_corrected", "ecc_uncorrected", "xids"], "no permission")
    assert gpu.details.unknown["pcie_sent"] == "Unknown Error"


def test_an_xid_is_dated_and_stays_with_its_gpu_when_that_is_lost_and_the_child_is_replaced(driver):
    with watching() as nvml:
        assert nvml.until(lambda r: r.gpus).gpus[1].xids == ()
        before = Procfs().clock()
        driver.set(BUSY, "gpu 1", "xid 1 48", "xid 1 79", "fault lost 1")
        good, lost = nvml.until(lambda r: codes(r) == [[], [48, 79]] and r.gpus[1].lost).gpus
        assert before - 0.01 <= lost.xids[0].clock <= Procfs().clock() + 0.01
        assert not good.lost
        driver.set("fault crash")
        nvml.until(lambda r: r.fault)
        driver.set(BUSY, "gpu 1")
        assert nvml.until(lambda r: not r.fault and not r.gpus[1].fault).gpus[1].xids == lost.xids


def test_an_xid_in_one_mig_instance_is_not_another_ones(driver):
    driver.set("gpu 0", "mig 0 gi=1", "mig 0 gi=2", "xid 0 94 gi=2", "xid 0 119")
    with watching() as nvml:
        wait_until(lambda: codes(nvml.reading()) == [[119], [94, 119]])


def test_any_pynvml_beside_jobtop_is_left_alone_and_each_process_has_its_share(driver, tmp_path):
    (tmp_path / "pynvml.py").write_text("raise SystemExit('an older pynvml')")
    me, parent = os.getpid(), os.getppid()
    driver.set(
        *(f"gpu {index} util=90" for index in range(3)),
        *(f"proc {index} pid={me} bytes=1G util={util}" for index, util in ((0, 80), (2, 5))),
        f"proc 1 pid={parent} bytes=2G",
    )
    env = os.environ | {"PYTHONPATH": f"{tmp_path}:{os.environ.get('PYTHONPATH', '')}"}
    snapshot = json.loads(subprocess.check_output([JOBTOP, "snapshot", "--json"], env=env))
    shares = {process["pid"]: (process["gpus"], process["gpu_percent"]) for process in snapshot["processes"]}
    assert (shares.pop(me), shares.pop(parent)) == (([0, 2], 85), ([1], None))
    assert {percent for _, percent in shares.values()} == {0}
    assert snapshot["gpus"][2]["processes"] == [{"pid": me, "memory": G, "percent": 5, "role": "compute"}]


def test_another_host_reads_the_details_when_asked(driver, tmp_path):
    with FakeTransport(tmp_path).connected() as host, contextlib.closing(RemoteFeed(Config(), host)) as feed:
        with_gpus = (snapshot.gpus[0] for snapshot in feed.snapshots() if snapshot.gpus)
        assert next(with_gpus).details is None
        details = wait_until(lambda: feed.want_gpu_details() or next(with_gpus).details)
        assert details.pcie_received == 3 << 20
