"""Lets `jobtop gc` collect this process's garbage. Importing it is all that it takes; CPython 3.8 or newer.

It advertises itself in a memfd named jobtop-gc, and one thread sleeps on a pipe until jobtop writes to it.
"""

from __future__ import annotations

import gc
import os
import sys
import time
from _thread import allocate_lock, start_new_thread  # bound now, before gevent can replace them

_signal = __import__("_signal")  # `signal` would add `enum` to the start of every Python

_ADVERT_SIZE = 256
_LOWEST_DESCRIPTOR = 100  # clear of the numbers that programs assume are theirs
_PATIENCE = 1.0  # seconds for which the main thread must sleep before the hook collects in its place
_PATIENCE_WITH_THREADS = 0.05  # they go on allocating meanwhile, and Python itself collects on any of them
_FORK_WARNING = r"This process \(pid=\d+\) is multi-threaded, use of fork"


class _Descriptor:
    """A job may close any descriptor and reuse its number, so each use checks that it is still this file."""

    def __init__(self, number: int) -> None:
        import fcntl

        try:
            self.number = fcntl.fcntl(number, fcntl.F_DUPFD_CLOEXEC, _LOWEST_DESCRIPTOR)
        finally:
            os.close(number)
        self.stat = os.fstat(self.number)

    def is_open(self) -> bool:
        try:
            return os.path.samestat(self.stat, os.fstat(self.number))
        except OSError:
            return False


class _Hook:
    def __init__(self) -> None:
        self._held: list[_Descriptor] = []
        self._fork_filter: object = None

    def arm(self) -> None:
        """Also runs in a forked child, which has its parent's descriptors and not its thread."""
        self._disarm()
        self._wanted, self._done = allocate_lock(), allocate_lock()
        self._wanted.acquire()
        self._done.acquire()
        self._started = self._finished = 0
        self._seconds = 0.0
        self._queued = self._cuda = False
        self._cuda_freed: int | None = None
        # The thread inherits this mask, so it never takes a signal that is meant for the job.
        mask = _signal.pthread_sigmask(_signal.SIG_BLOCK, _signal.valid_signals())
        try:
            for number in os.pipe():
                self._held.append(_Descriptor(number))
            self._held.append(_Descriptor(_memfd()))
            self._advertise()
            start_new_thread(self._serve, ())
        except (OSError, RuntimeError, ImportError, AttributeError):  # out of threads, say, or no memfds
            self._disarm()
        finally:
            _signal.pthread_sigmask(_signal.SIG_SETMASK, mask)

    def hide_fork_warning(self) -> None:
        """Python 3.12 warns of a fork beside any thread. Let it warn only of the job's own."""
        import warnings

        filters: list[object] = warnings.filters  # type: ignore[assignment]
        if self._fork_filter in filters:
            filters.remove(self._fork_filter)
        if self._held and os.path.isdir("/proc/self/task") and len(os.listdir("/proc/self/task")) == 2:
            warnings.filterwarnings("ignore", _FORK_WARNING, DeprecationWarning)
            self._fork_filter = filters[0]

    def __bool__(self) -> bool:
        """The main thread comes here through PyObject_IsTrue, which has the signature of a pending call.

        A ctypes callback would swallow the KeyboardInterrupt of a Ctrl-C that arrives meanwhile.
        """
        self._queued = False
        self._collect()
        return False

    def _disarm(self) -> None:
        while self._held:
            descriptor = self._held.pop()
            if descriptor.is_open():
                os.close(descriptor.number)

    def _advertise(self) -> None:
        trigger, _, advert = self._held
        text = (
            f'{{"protocol":1,"runtime":"Python","pid":{os.getpid()},"trigger":{trigger.number},'
            f'"inode":{trigger.stat.st_ino},"started":{self._started},"finished":{self._finished},'
            f'"seconds":{self._seconds:.4f},'
            f'"cuda_freed":{"null" if self._cuda_freed is None else self._cuda_freed}}}'
        )
        if advert.is_open():
            os.pwrite(advert.number, text.ljust(_ADVERT_SIZE).encode(), 0)

    def _serve(self) -> None:
        trigger = self._held[0]
        try:
            while trigger.is_open():
                requests = os.read(trigger.number, 4096)
                if not requests:
                    break
                self._answer(cuda=b"c" in requests)
        except Exception as error:  # noqa: BLE001
            print(f"jobtop: the GC hook of pid {os.getpid()} has stopped: {error!r}", file=sys.stderr)
        self._disarm()

    def _answer(self, cuda: bool) -> None:
        import ctypes

        self._started += 1
        self._cuda, self._cuda_freed = cuda, None
        self._advertise()
        self._wanted.release()
        while True:
            before, threads = _main_thread(), len(sys._current_frames())  # this one included
            if not self._queued:
                self._queued = True
                if ctypes.pythonapi.Py_AddPendingCall(
                    ctypes.pythonapi.PyObject_IsTrue, ctypes.py_object(self)
                ):
                    self._queued = False  # the queue is full
            if self._done.acquire(timeout=_PATIENCE_WITH_THREADS if threads > 2 else _PATIENCE):
                break
            if before[0] == b"S" and _main_thread() == before and not self._needs_main_thread():
                self._collect()
        trim = getattr(ctypes.CDLL(None), "malloc_trim", None)  # glibc's alone
        if trim:
            start = time.monotonic()
            trim(0)
            self._seconds += time.monotonic() - start
        self._finished += 1
        self._advertise()

    def _needs_main_thread(self) -> bool:
        """CUDA's current device is per thread, and a window toolkit aborts if another thread frees it."""
        toolkits = ("_tkinter", "PyQt5", "PyQt6", "PySide2", "PySide6", "wx", "gi")
        return self._cuda or any(name in sys.modules for name in toolkits)

    def _collect(self) -> None:
        if not self._wanted.acquire(False):  # the other thread came first
            return
        try:
            start = time.monotonic()
            gc.collect()
            self._seconds = time.monotonic() - start
            if self._cuda:
                self._cuda_freed = _empty_cuda_cache()
        finally:
            self._done.release()


def _memfd() -> int:
    if hasattr(os, "memfd_create"):
        return os.memfd_create("jobtop-gc")
    import ctypes  # builds for an old glibc, such as conda's, leave it out of `os`

    return int(ctypes.CDLL(None).memfd_create(b"jobtop-gc", 1))


def _main_thread() -> tuple[bytes, ...]:
    """Its state and its CPU time."""
    with open(f"/proc/self/task/{os.readlink('/proc/self')}/stat", "rb") as file:
        fields = file.read().rpartition(b")")[2].split()
    return fields[0], fields[11], fields[12]


def _empty_cuda_cache() -> int | None:
    """Never imports PyTorch or starts CUDA."""
    try:
        cuda = sys.modules["torch"].cuda
        if not cuda.is_initialized():
            return None
        devices = range(cuda.device_count())
        before = sum(map(cuda.memory_reserved, devices))
        cuda.empty_cache()
        return int(max(before - sum(map(cuda.memory_reserved, devices)), 0))
    except (KeyError, AttributeError, RuntimeError):
        return None


def _is_hooked() -> bool:
    """By another copy of this file, by Julia's hook, or in the main interpreter if this is not it."""
    links = (os.path.realpath(f"/proc/self/fd/{number}") for number in os.listdir("/proc/self/fd"))
    return any(link.startswith("/memfd:jobtop-gc") for link in links)


def _install() -> None:
    real_threads = isinstance(start_new_thread, type(len))  # gevent's would block the job
    if sys.implementation.name != "cpython" or not real_threads:
        return
    if not os.path.isdir("/proc/self/fd") or _is_hooked():
        return
    _HOOK.arm()
    os.register_at_fork(after_in_child=_HOOK.arm)
    if sys.hexversion >= 0x030C0000:
        os.register_at_fork(before=_HOOK.hide_fork_warning)


_HOOK = _Hook()  # a queued call holds no reference to it, so it lives for good
_install()
