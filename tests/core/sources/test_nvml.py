"""What a working driver reports: the real reader, on the stand-in library."""

import os
import struct

import pytest

from jobtop.sample.gpu import GpuProcess, GpuSample
from jobtop.sources.gpu.nvml_child import processes
from tests.support.gpus import StandInDriver, watching

G = 1 << 30
ME, PARENT = os.getpid(), os.getppid()


@pytest.fixture
def read(tmp_path, monkeypatch):
    def read(*lines, version=None):
        StandInDriver(tmp_path, *lines, version=version).install(monkeypatch)
        with watching() as nvml:
            return nvml.until(lambda r: r.gpus and not r.fault and not any(g.fault for g in r.gpus)).gpus

    return read


def test_reports_each_figure_and_counts_the_reserve_as_used(read):
    line = "gpu 0 uuid=GPU-a minor=3 total=80G used=30G reserved=1G util=87 temp=61 power=412 name=H100 Ü"
    line = line.replace("name=", "memutil=9 clock=705 throttle=0x48 corrected=3 uncorrected=1 name=")
    assert read(line, f"proc 0 pid={ME} bytes=29G util=80") == (
        GpuSample(
            index=0,
            uuid="GPU-a",
            name="H100 Ü",
            minor=3,
            used=31 * G,
            total=80 * G,
            reserved=G,
            utilization=87,
            temperature=61,
            power=412,
            processes=(GpuProcess(ME, 29 * G, "compute", 80),),
            power_limit=300,
            memory_utilization=9,
            sm_clock=705,
            max_sm_clock=1410,
            throttled=("hardware", "hardware-thermal"),
            ecc_corrected=3,
            ecc_uncorrected=1,
            xids=(),
        ),
    )


def test_a_value_that_is_not_available_is_unknown_and_no_fault(read):
    line = "gpu 0 uuid=GPU-a total=na minor=na util=na temp=na power=na mig=na limit=na"
    line += " clock=na maxclock=na throttle=na corrected=na uncorrected=na events=na"
    figures = "used utilization temperature power power_limit sm_clock max_sm_clock throttled xids"
    unknown = dict.fromkeys([*figures.split(), "ecc_corrected", "ecc_uncorrected"], "not supported")
    assert read(line, f"proc 0 pid={ME} bytes=na") == (
        GpuSample(0, "GPU-a", "Fake GPU", processes=(GpuProcess(ME, None),), unknown=unknown),
    )


def test_a_broken_sensor_costs_only_its_own_figure(read):
    (gpu,) = read("gpu 0 used=1G temp=40", "fault error Power")
    assert (gpu.used, gpu.temperature, gpu.power) == (G, 40, None)


@pytest.mark.parametrize("call", ["GetName", "MinorNumber", "MigMode", "GraphicsRunning", "MPSCompute"])
def test_a_lesser_call_that_fails_leaves_the_gpu_its_figures(read, call):
    (gpu,) = read("gpu 0 used=2G", f"proc 0 pid={ME} bytes=1G", f"fault error {call}")
    assert (gpu.used, gpu.processes[0].memory) == (2 * G, G)


def test_a_process_list_that_is_denied_is_unknown_rather_than_empty(read):
    denied, empty = read("gpu 0 used=1G", "gpu 1", "fault denied RunningProcesses gpu=0")
    assert (denied.used, denied.processes, empty.processes) == (G, None, ())


def test_a_gpu_that_this_user_may_not_open_is_unknown_and_no_fault(read):
    denied, own = read("gpu 0 used=1G", "gpu 1 used=2G", "fault denied gpu=0")
    assert (denied.used, denied.processes, own.used) == (None, None, 2 * G)


def test_unified_memory_has_no_pool_of_its_own_but_sizes_its_processes(read):
    named, empty, merely_unsupported = read(
        "gpu 0 total=na name=NVIDIA GB10", "gpu 1 total=0", "gpu 2 total=na", f"proc 0 pid={ME} bytes=9G"
    )
    assert (named.unified, named.total, named.processes[0].memory) == (True, None, 9 * G)
    assert (empty.unified, empty.used, empty.total) == (True, None, None)
    assert not merely_unsupported.unified


@pytest.mark.parametrize(
    ("lists", "role"),
    [(["graphics"], "graphics"), (["compute", "graphics"], "compute"), (["mps", "compute"], "mps")],
)
def test_a_process_in_several_lists_is_counted_once(read, lists, role):
    (gpu,) = read("gpu 0", *(f"proc 0 pid={ME} bytes=2G type={kind}" for kind in lists))
    assert gpu.processes == (GpuProcess(ME, 2 * G, role, 0),)


def test_processes_with_no_pid_in_this_namespace_are_not_merged_into_one(read):
    (gpu,) = read("gpu 0", "proc 0 pid=0 bytes=1G", "proc 0 pid=0 bytes=2G")
    assert sorted((p.memory, p.pid) for p in gpu.processes) == [(G, None), (2 * G, None)]


def test_a_process_is_idle_only_where_the_driver_shows_that(read):
    gpus = read(
        *("gpu 0 util=90", "gpu 1 util=0", "gpu 2 util=90"),
        *(f"proc {index} pid={ME}" for index in range(3)),
        f"proc 0 pid={PARENT} util=90",
    )
    assert [next(p.utilization for p in gpu.processes if p.pid == ME) for gpu in gpus] == [0, 0, None]


def test_an_mps_client_whose_work_is_put_down_to_the_server_is_not_idle(read):
    (gpu,) = read("gpu 0 util=90", f"proc 0 pid={ME} type=mps", f"proc 0 pid={PARENT} util=90")
    assert {p.pid: p.utilization for p in gpu.processes} == {ME: None, PARENT: 90}


def test_a_cuda_process_with_a_size_of_0_has_an_unknown_size(read):
    (gpu,) = read("gpu 0 used=9G", f"proc 0 pid={ME} bytes=0")
    assert gpu.processes[0].memory is None


def utilization_from(monkeypatch, *replies):
    """Of pid 324 on a busy GPU, after replies that each have a count and entries of pid and percent."""
    lists = processes.ProcessLists()
    for count, entries in replies:

        def reply(_handle, out, room, _since, count=count, entries=entries):
            out.raw = b"".join(struct.pack("IQ4I", pid, 1, percent, 0, 0, 0) for pid, percent in entries)
            room.raw = struct.pack("I", count)
            return 0

        monkeypatch.setattr(processes, "function", lambda _, reply=reply: reply)
        lists.add_utilization(None, [process := {"pid": 324, "role": "compute"}], idle=False)
    return process.get("utilization")


def test_a_process_whose_work_the_driver_gives_under_the_hosts_pid_is_not_idle(monkeypatch):
    assert utilization_from(monkeypatch, (1, [(645400, 13)])) is None


def test_entries_that_the_driver_counts_but_does_not_write_are_not_the_last_readings(monkeypatch):
    assert utilization_from(monkeypatch, (100, [(324, 90)])) == 90
    assert utilization_from(monkeypatch, (100, [(324, 90)]), (100, [])) is None


@pytest.mark.parametrize(("version", "reserved"), [(440, None), (470, None), (535, G), (570, G)])
def test_every_generation_of_driver_gives_the_same_figures(read, version, reserved):
    (gpu,) = read(
        "gpu 0 used=5G reserved=1G",
        f"proc 0 pid={ME} bytes=2G",
        f"proc 0 pid={PARENT} bytes=3G",
        version=version,
    )
    assert (gpu.used, gpu.reserved) == (6 * G, reserved)
    assert {p.pid: p.memory for p in gpu.processes} == {ME: 2 * G, PARENT: 3 * G}


def test_thousands_of_processes_all_arrive(read):
    (gpu,) = read("gpu 0", *(f"proc 0 pid={5_000_000 + n} bytes={n}" for n in range(1, 3001)))
    assert [process.memory for process in gpu.processes] == list(range(1, 3001))


def test_each_mig_gpu_instance_is_a_gpu_with_the_processes_of_its_compute_instances(read):
    small, large, plain = read(
        "gpu 0 total=40G util=50",
        "gpu 1",
        "mig 0 gi=2 ci=0 total=20G used=7G name=A100 MIG 3g.20gb",
        "mig 0 gi=2 ci=1 total=20G used=7G name=A100 MIG 3g.20gb",
        "mig 0 gi=1 total=5G name=A100 MIG 1g.5gb",
        f"proc 0 gi=2 ci=0 pid={ME} bytes=3G",
        f"proc 0 gi=2 ci=1 pid={PARENT} bytes=4G",
    )
    assert [(g.index, g.instance, g.total) for g in (small, large, plain)] == [
        (0, 1, 5 * G),
        (0, 2, 20 * G),
        (1, None, 16 * G),
    ]
    assert (small.name, small.processes, small.utilization) == ("A100 MIG 1g.5gb", (), None)
    assert (large.used, set(large.processes)) == (7 * G, {GpuProcess(ME, 3 * G), GpuProcess(PARENT, 4 * G)})
    assert small.uuid != large.uuid


def test_follows_the_sensors(tmp_path, monkeypatch):
    driver = StandInDriver(tmp_path, "gpu 0").install(monkeypatch)
    with watching() as nvml:
        for wanted in (40, 100), (70, 300):
            driver.set("gpu 0 temp={} power={}".format(*wanted))
            nvml.until(lambda r, wanted=wanted: [(g.temperature, g.power) for g in r.gpus] == [wanted])


def test_follows_mig_being_turned_on_repartitioned_and_turned_off(tmp_path, monkeypatch):
    driver = StandInDriver(tmp_path, "gpu 0").install(monkeypatch)
    with watching() as nvml:
        for instances in [None], [1, 2], [5], [None]:
            driver.set("gpu 0", *(f"mig 0 gi={number}" for number in instances if number))
            nvml.until(lambda r, wanted=instances: [g.instance for g in r.gpus if g.total] == wanted)
