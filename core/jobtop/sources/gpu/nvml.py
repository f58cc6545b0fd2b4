"""Reads NVIDIA GPUs. The driver's library can hang or crash, so only a child process ever loads it."""

import os
import signal
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

import msgspec
from msgspec.structs import replace

from jobtop.sample.gpu import GpuReading, GpuSample, Xid
from jobtop.sources.gpu.pids import PidChecker
from jobtop.sources.linux.procfs import boot_time

LIBRARY = "libnvidia-ml.so.1"

# Together these leave a tick in which to show a fault within 5 s of its start.
MAX_PERIOD = 1.0
ANSWER_SECONDS = 2.5
FIRST_ANSWER_SECONDS = 3.5  # a driver without persistence mode first has to wake each GPU

REPLACE_SECONDS = 60.0  # with no working GPU; only a new child loads a library that was upgraded
ABSENT_SECONDS = 60.0  # between checks for a driver that is installed but not loaded
RESTART_SECONDS = (2.0, 4.0, 8.0, 16.0)  # long enough for a tick to show the crash, then cheaper
DETAILS_SECONDS = 5.0  # a screen that is closed or cut off stops asking, and need not say so
REAP_SECONDS = 0.5  # a killed child that takes longer is stuck in the kernel

_PROGRAM = Path(__file__).with_name("nvml_child")
_CHILD = "the process that reads it"
_NO_GPUS = GpuReading()
_decode = msgspec.json.Decoder(GpuReading).decode


class Nvml:
    """The latest reading of every NVIDIA GPU.

    One thread starts, asks and reaps the child, so a dead child is reaped at once however seldom
    `reading` is called, and the kernel's parent-death signal is not tied to a caller's thread.
    """

    def __init__(self, interval: float) -> None:
        self._period = min(interval, MAX_PERIOD)
        self._child: _Child | None = None
        self._pids = PidChecker()
        self._boot_time = boot_time()
        self._detailed_until = 0.0
        self._xids: dict[str, dict[int, Xid]] = {}  # by GPU, then code; they outlast a child
        self._answered = threading.Event()
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._supervise, name="nvml", daemon=True)
        self._reading = GpuReading(pending=True)
        if not _may_have_driver():
            self._publish(_NO_GPUS)
            return
        try:
            self._thread.start()
        except RuntimeError:
            self._publish(GpuReading(fault="jobtop cannot ask it, since no new task can be started"))

    @property
    def pid(self) -> int | None:
        child = self._child
        return child.process.pid if child else None

    def reading(self, wait: float = 0) -> GpuReading:
        """The latest reading, which is the same object until it changes. `wait` is for the first one."""
        if wait > 0:
            self._answered.wait(wait)
        return self._reading

    def want_details(self) -> None:
        """Read each GPU's details too, for the next few seconds."""
        self._detailed_until = time.monotonic() + DETAILS_SECONDS

    def close(self) -> None:
        self._closed.set()
        if child := self._child:
            child.process.kill()
        if self._thread.is_alive():
            self._thread.join(REAP_SECONDS)

    def _supervise(self) -> None:
        crashes, pause = 0, 0.0
        while not self._closed.wait(pause):
            started = time.monotonic()
            try:
                self._run_child()
            except OSError as error:
                self._fail(f"{_CHILD} failed: {error}")
            if time.monotonic() - started > REPLACE_SECONDS:
                crashes = 0
            pause = RESTART_SECONDS[min(crashes, len(RESTART_SECONDS) - 1)]
            crashes += 1
            if self._reading == _NO_GPUS:
                pause = ABSENT_SECONDS

    def _run_child(self) -> None:
        child = self._child = _Child()
        try:
            self._poll(child)
        except ConnectionError:
            self._fail(f"{_CHILD} crashed{child.cause_of_death()}")
        finally:
            child.end()  # blocks while it is unkillable, so there is never a second one
            self._child = None

    def _poll(self, child: "_Child") -> None:
        """Ask the child for readings until it is of no more use."""
        due = worked = time.monotonic()
        first = True
        while not self._closed.is_set():
            child.ask(time.monotonic() < self._detailed_until)
            if (reading := child.answer(FIRST_ANSWER_SECONDS if first else ANSWER_SECONDS)) is None:
                self._fail("it is not answering")
                if child.answer(REPLACE_SECONDS) is None:
                    return
                continue  # a late answer holds old figures
            self._take(reading)
            now = time.monotonic()
            if any(not gpu.fault for gpu in reading.gpus):
                worked = now
            elif now - worked > REPLACE_SECONDS or (first and self._reading == _NO_GPUS):
                return
            # A steady beat keeps the same delay to each tick, so a steady leak reads as a straight line.
            due += self._period * (1 + (now - due) // self._period)
            child.answer(due - now)  # a sleep that its death cuts short
            first = False

    def _take(self, reading: GpuReading) -> None:
        if reading.fault:
            self._fail(reading.fault)
        elif self._reading.gpus and not reading.gpus:
            self._fail("it no longer shows any GPU")
        else:
            self._publish(self._pids.checked(reading))

    def _fail(self, fault: str) -> None:
        known = (GpuSample(g.index, g.uuid, g.name, g.instance, g.minor) for g in self._reading.gpus)
        self._publish(GpuReading(tuple(known), fault))

    def _publish(self, reading: GpuReading) -> None:
        if self._xids or any(gpu.xids for gpu in reading.gpus):
            reading = replace(reading, gpus=tuple(map(self._with_earlier_xids, reading.gpus)))
        if reading != self._reading and not self._closed.is_set():
            self._reading = reading
        self._answered.set()

    def _with_earlier_xids(self, gpu: GpuSample) -> GpuSample:
        seen = self._xids.setdefault(gpu.uuid, {})
        for xid in sorted(gpu.xids or (), key=lambda xid: xid.clock):  # the child counts from the boot
            seen[xid.code] = Xid(xid.code, self._boot_time + xid.clock)
        return replace(gpu, xids=tuple(sorted(seen.values(), key=lambda xid: xid.clock))) if seen else gpu


class _Child:
    """The child process. It answers each byte that it is sent with one line of JSON."""

    def __init__(self) -> None:
        self._socket, theirs = socket.socketpair()
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-I", "-S", _PROGRAM, str(os.getpid())],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,  # out of reach of the terminal's signals
            )
        self._received = b""

    def ask(self, detailed: bool) -> None:
        self._socket.send(b"!" if detailed else b"?", socket.MSG_NOSIGNAL)

    def answer(self, seconds: float) -> GpuReading | None:
        """The child's reading, or None if it is late. Raises ConnectionError if the child is dead."""
        self._socket.settimeout(max(seconds, 0.001))  # 0 would mean non-blocking
        while not self._received.endswith(b"\n"):
            try:
                part = self._socket.recv(1 << 16)
            except TimeoutError:
                return None
            if not part:
                raise ConnectionResetError
            self._received += part
        line, self._received = self._received, b""
        return _decode(line)

    def cause_of_death(self) -> str:
        try:
            status = self.process.wait(REAP_SECONDS)
        except subprocess.TimeoutExpired:
            return ""
        return f" ({signal.strsignal(-status)})" if status < 0 else f" (exit status {status})"

    def end(self) -> None:
        self.process.kill()
        self._socket.close()
        self.process.wait()


def _may_have_driver() -> bool:
    """Whether there is a device, or a library where the loader looks. If not, no child is started."""
    folders = filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(":"))
    if any(map(os.path.exists, ["/dev/nvidiactl", "/dev/dxg", *(f"{f}/{LIBRARY}" for f in folders)])):
        return True
    try:
        return LIBRARY.encode() in Path("/etc/ld.so.cache").read_bytes()
    except OSError:
        return False
