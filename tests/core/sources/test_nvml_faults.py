"""A driver that is absent, broken or stuck, and the life of the child that talks to it."""

import ctypes.util
import os
import signal
import sys
import threading

import psutil
import pytest

from jobtop.sample.gpu import GpuReading
from jobtop.sources.gpu import nvml as source
from tests.support.gpus import StandInDriver, watching
from tests.support.needs import needs
from tests.support.processes import is_alive, wait_until

G = 1 << 30
TWO = "gpu 0 used=1G", "gpu 1 used=2G", f"proc 1 pid={os.getpid()} bytes=2G"

OWNER = """
import signal, sys
from jobtop.sources.gpu.nvml import Nvml
signal.signal(signal.SIGINT, lambda *_: None)
nvml = Nvml(0.05)
for line in sys.stdin:
    print(nvml.pid, nvml.reading().fault, *(gpu.used for gpu in nvml.reading().gpus), flush=True)
"""
# Until a tracer lets go, its tracee cannot be reaped: to the parent, just like a call in disk wait.
TRACER = """
import ctypes, sys
print(ctypes.CDLL(None).ptrace(0x4206, int(sys.argv[1]), None, None), flush=True)  # PTRACE_SEIZE
sys.stdin.read()
"""


@pytest.fixture
def driver(tmp_path, monkeypatch):
    monkeypatch.setattr(source, "RESTART_SECONDS", (0.2,))
    return StandInDriver(tmp_path, *TWO).install(monkeypatch)


@pytest.fixture
def owner(driver, spawn):
    """Another process with an Nvml, and a function that gives what that has to say."""
    process = spawn.command(sys.executable, "-c", OWNER)

    def ask():
        print(file=process.stdin, flush=True)
        return process.stdout.readline()

    wait_until(lambda: str(G) in ask())
    return process, int(ask().split()[0]), ask


def healthy(reading):
    return not reading.fault and [gpu.used for gpu in reading.gpus] == [G, 2 * G]


def saying(words):
    return lambda reading: words in (reading.fault or "")


def test_a_machine_without_the_library_starts_nothing(monkeypatch):
    monkeypatch.delenv("LD_LIBRARY_PATH", raising=False)
    if ctypes.util.find_library("nvidia-ml") or any(map(os.path.exists, ["/dev/nvidiactl", "/dev/dxg"])):
        pytest.skip("this machine has an NVIDIA driver")
    threads = set(threading.enumerate())
    with watching() as nvml:
        assert (nvml.reading(), nvml.pid) == (GpuReading(), None)
        assert set(threading.enumerate()) <= threads


@pytest.mark.parametrize("state", ["fault no-driver", "# no GPU"])
def test_no_driver_is_no_fault_and_leaves_no_child(driver, state):
    driver.set(state)
    children = set(psutil.Process().children())
    with watching() as nvml:
        nvml.until(lambda reading: reading == GpuReading())
        wait_until(lambda: nvml.pid is None)
        assert set(psutil.Process().children()) <= children


def test_a_driver_that_is_loaded_later_is_found(driver, monkeypatch):
    monkeypatch.setattr(source, "ABSENT_SECONDS", 0.1)
    driver.set("fault no-driver")
    with watching() as nvml:
        nvml.until(lambda reading: reading == GpuReading())
        driver.set(*TWO)
        nvml.until(healthy)


def test_the_module_being_reloaded_after_a_mismatch_is_noticed_at_once(driver):
    driver.set("fault mismatch")
    with watching() as nvml:
        nvml.until(saying("mismatch"))
        driver.set("fault no-driver")
        nvml.until(lambda reading: reading == GpuReading())
        driver.set(*TWO)
        nvml.until(healthy)


def test_a_mismatch_that_lasts_gets_a_new_child_which_loads_the_library_afresh(driver, monkeypatch):
    monkeypatch.setattr(source, "REPLACE_SECONDS", 0.3)
    driver.set("fault mismatch")
    with watching() as nvml:
        nvml.until(saying("mismatch"))
        pid = wait_until(lambda: nvml.pid)
        wait_until(lambda: nvml.pid not in (pid, None))
        assert nvml.reading().fault


def test_a_reading_is_the_same_object_until_something_changes(driver):
    with watching() as nvml:
        first = nvml.until(healthy)
        child = psutil.Process(nvml.pid)
        answers = child.io_counters().write_count
        wait_until(lambda: child.io_counters().write_count > answers + 3)
        assert nvml.reading(wait=600) is first


def test_a_seldom_caller_gets_the_latest_figures_not_a_backlog(driver):
    with watching() as nvml:
        nvml.until(healthy)
        child = psutil.Process(nvml.pid)
        for size in 3, 4, 5:
            driver.set(f"gpu 0 used={size}G")
            answers = child.io_counters().write_count
            wait_until(lambda answers=answers: child.io_counters().write_count > answers + 2)
        assert [gpu.used for gpu in nvml.reading().gpus] == [5 * G]


@pytest.mark.parametrize(
    ("fault", "words"),
    [("mismatch", "version mismatch"), ("denied", "no permission"), ("crash", "Segmentation fault")],
)
def test_a_driver_that_fails_at_the_start_is_a_fault_until_it_works(driver, fault, words):
    driver.set(*TWO, f"fault {fault}")
    with watching() as nvml:
        assert nvml.until(saying(words)).gpus == ()
        driver.set(*TWO)
        nvml.until(healthy)


def test_a_driver_that_hangs_at_the_start_is_pending_and_then_a_fault(driver):
    driver.set(*TWO, "fault hang Init")
    with watching() as nvml:
        assert nvml.reading(wait=0.01) == GpuReading(pending=True)
        assert nvml.reading(wait=60) == GpuReading(fault="it is not answering")
        driver.set(*TWO)
        nvml.until(healthy)


@pytest.mark.parametrize(
    ("state", "words"),
    [
        ((*TWO, "fault hang"), "not answering"),
        ((*TWO, "fault crash Memory"), "crashed"),
        ((*TWO, "fault error"), "Unknown Error"),
        ((), "no longer shows any GPU"),
    ],
)
def test_a_driver_that_fails_later_leaves_its_gpus_unknown_and_recovers(driver, state, words):
    with watching() as nvml:
        before = nvml.until(healthy)
        driver.set(*state)
        failed = nvml.until(saying(words))
        assert [(g.uuid, g.used, g.processes) for g in failed.gpus] == [
            (g.uuid, None, None) for g in before.gpus
        ]
        driver.set(*TWO)
        assert nvml.until(healthy) == before


@pytest.mark.parametrize(
    ("fault", "words"),
    [("lost 0", "GPU is lost"), ("hang gpu=0", "not answering"), ("error Memory gpu=0", "Unknown Error")],
)
def test_one_bad_gpu_leaves_the_other_live_and_recovers(driver, fault, words):
    with watching() as nvml:
        before = nvml.until(healthy)
        for size in 3, 4:
            driver.set("gpu 0 used=1G", f"gpu 1 used={size}G", f"fault {fault}")
            bad, good = nvml.until(lambda r, size=size: r.gpus[0].fault and r.gpus[1].used == size * G).gpus
            assert words in bad.fault
            assert (bad.uuid, bad.used, bad.processes, good.fault) == (before.gpus[0].uuid, None, None, None)
        assert psutil.Process(nvml.pid).num_threads() <= 4  # hung calls do not pile up
        driver.set(*TWO)
        assert nvml.until(healthy) == before


def test_a_gpu_that_was_lost_before_jobtop_started_is_still_shown(driver):
    driver.set(*TWO, "fault lost 0")
    with watching() as nvml:
        lost, good = nvml.until(lambda r: r.gpus and r.gpus[0].fault == "GPU is lost" and r.gpus[1].used).gpus
        assert (lost.index, lost.used, good.used) == (0, None, 2 * G)


def test_a_dead_child_is_reaped_with_nobody_asking(driver):
    with watching(interval=600) as nvml:
        nvml.until(healthy)
        os.kill(pid := nvml.pid, signal.SIGKILL)
        wait_until(lambda: not psutil.pid_exists(pid))


def test_a_child_that_stays_stuck_is_replaced_but_only_once_it_is_gone(driver, spawn, monkeypatch):
    with watching() as nvml:
        nvml.until(healthy)
        pid = nvml.pid
        tracer = spawn.command(sys.executable, "-c", TRACER, pid)
        needs(tracer.stdout.readline() == "0\n", "ptrace")
        monkeypatch.setattr(source, "ANSWER_SECONDS", 0.2)
        monkeypatch.setattr(source, "REPLACE_SECONDS", 1)
        driver.set(*TWO, "fault hang Count")
        wait_until(lambda: not is_alive(pid))
        driver.set(*TWO)
        with pytest.raises(AssertionError):
            wait_until(lambda: nvml.pid != pid, seconds=1)
        assert nvml.reading().fault
        monkeypatch.setattr(source, "REPLACE_SECONDS", 60)
        tracer.kill()
        nvml.until(healthy)
        assert not psutil.pid_exists(pid)


def test_a_child_that_died_but_cannot_be_reaped_is_a_fault_and_does_not_hold_up_close(driver, spawn):
    with watching() as nvml:
        nvml.until(healthy)
        tracer = spawn.command(sys.executable, "-c", TRACER, pid := nvml.pid)
        needs(tracer.stdout.readline() == "0\n", "ptrace")
        os.kill(pid, signal.SIGKILL)
        assert nvml.until(saying("crashed")).gpus[0].used is None
    assert psutil.pid_exists(pid)
    tracer.kill()
    wait_until(lambda: not psutil.pid_exists(pid))


def test_close_reaps_a_child_inside_a_hung_call(driver, monkeypatch):
    monkeypatch.setattr(source, "REAP_SECONDS", 60)
    driver.set("fault hang")
    with watching() as nvml:
        pid = wait_until(lambda: nvml.pid)
    assert (nvml.pid, psutil.pid_exists(pid)) == (None, False)


def test_the_child_outlives_the_thread_that_asked_for_it(driver):
    made = []

    def make():
        made.append(source.Nvml(0.05))
        wait_until(lambda: healthy(made[0].reading()))

    thread = threading.Thread(target=make)
    thread.start()
    thread.join()
    nvml, pid = made[0], made[0].pid
    driver.set("gpu 0 used=7G")
    wait_until(lambda: [gpu.used for gpu in nvml.reading().gpus] == [7 * G])
    assert nvml.pid == pid
    nvml.close()


def test_the_child_dies_with_a_killed_parent_even_inside_a_hung_call(driver, owner):
    process, child, ask = owner
    driver.set(*TWO, "fault hang Count")
    wait_until(lambda: "not answering" in ask())
    process.kill()
    wait_until(lambda: not is_alive(child))


def test_the_child_is_out_of_reach_of_ctrl_c_and_holds_no_standard_stream(driver, owner):
    process, child, ask = owner
    streams = [{os.readlink(f"/proc/{pid}/fd/{n}") for n in range(3)} for pid in (process.pid, child)]
    assert streams[0] & streams[1] <= {os.devnull}
    os.killpg(process.pid, signal.SIGINT)
    driver.set("gpu 0 used=7G")
    wait_until(lambda: str(7 * G) in ask())
    assert int(ask().split()[0]) == child


def test_only_the_child_loads_the_library_and_it_loads_none_of_jobtops_dependencies(owner):
    parent, child = (
        "".join(m.path for m in psutil.Process(p).memory_maps()) for p in (owner[0].pid, owner[1])
    )
    assert (source.LIBRARY in parent, source.LIBRARY in child) == (False, True)
    assert ("msgspec" in parent, "msgspec" in child) == (True, False)
