"""Tells jobtop what PyTorch's CUDA allocator holds, and whether this process ended on a CUDA OOM.

`jobtop run` loads it into CPython 3.8 or newer. It imports no framework, starts no CUDA and takes no signal.
Once the job itself has started CUDA, a thread copies the allocator's counters into a memfd named jobtop-cuda.
"""

import atexit
import gc
import os
import sys

# Taken now, since gevent replaces them: a greenlet would block the signals of the job's main thread.
from _thread import start_new_thread
from time import monotonic, sleep

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_SECONDS = 1
_SIZE = 4096  # room for 16 GPUs
_NEW_OBJECTS = 200  # over twice what one reading of the counters makes
_MARGIN = 10  # objects
_JUST_NOW = 30  # seconds in which a job that has caught an OOM prints it and exits
_MAX_CAUSES = 10
_OUT_OF_MEMORY = (
    "CUDA out of memory",  # PyTorch's allocator
    "CUDA error: out of memory",
    "CUDA error: CUBLAS_STATUS_ALLOC_FAILED",
    "CUDA_ERROR_OUT_OF_MEMORY",
    "cudaErrorMemoryAllocation",
)


class _Allocator:
    """PyTorch's counters. As an import finder it finds nothing, and only learns that PyTorch has come."""

    def __init__(self) -> None:
        self._cuda: Any = None
        self._pid = 0  # of the process that started CUDA, which its forks cannot use
        self._spare: list[set[int]] = []
        self._uuids: dict[int, str] = {}
        self._ooms: dict[int, tuple[int, float]] = {}  # by device: the count, and when it last rose

    def find_spec(self, fullname: str, path: object = None, target: object = None) -> None:
        # `_lazy_call` holds a lock while it reads source files, which can import a codec.
        if self._cuda is not None or not fullname.startswith("torch."):
            return
        if "_lazy_call" in getattr(sys.modules.get("torch.cuda"), "__dict__", ()):
            self._cuda = sys.modules["torch.cuda"]
            self._cuda._lazy_call(self._start)

    def last_oom(self) -> "str | None":
        """The UUID, which may be empty, of the GPU on which an allocation has just failed."""
        if not self.is_started:
            return None
        self._read()
        when, device = max(((when, device) for device, (_, when) in self._ooms.items()), default=(0.0, -1))
        return self._uuids.get(device, "") if device >= 0 and monotonic() - when < _JUST_NOW else None

    @property
    def is_started(self) -> bool:
        return self._pid == os.getpid()

    def _start(self) -> None:
        self._pid = os.getpid()
        self._spare = [set() for _ in range(_NEW_OBJECTS)]
        try:
            start_new_thread(self._publish, ())
        except RuntimeError:  # the job is out of tasks
            return

    def _publish(self) -> None:
        """A collection would run the job's finalizers on this thread. Freeing objects first keeps one off."""
        self._spare.clear()
        signals = sys.modules["_signal"]
        signals.pthread_sigmask(signals.SIG_BLOCK, signals.valid_signals())
        try:
            memfd, written = _GC_HOOK._Descriptor(_GC_HOOK._memfd("jobtop-cuda")), ""
            while memfd.is_open():
                # A write counts as progress, so a job that hangs must make none.
                if _has_room_for(_NEW_OBJECTS // 2) and (devices := self._read()) and devices != written:
                    text, written = f'{{"pid":{self._pid},"devices":[{devices}]}}', devices
                    os.pwrite(memfd.number, text.ljust(_SIZE).encode(), 0)
                while len(self._spare) < _NEW_OBJECTS and _has_room_for(_MARGIN // 2):
                    self._spare.append(set())
                sleep(_SECONDS)
                while not _has_room_for(_MARGIN):
                    sleep(_SECONDS)
                self._spare.clear()
        except OSError:  # out of descriptors
            return

    def _read(self) -> str:
        """The counters of each device as JSON, or nothing if they cannot be read now."""
        cuda, devices = self._cuda, []
        try:
            # The other backends make CUDA calls to count.
            if not cuda.is_initialized() or getattr(cuda, "get_allocator_backend", str)() not in (
                "",
                "native",
            ):
                return ""
            for device in range(cuda.device_count()):
                devices.append(self._device(device, cuda.memory_stats_as_nested_dict(device)))
        except (AssertionError, AttributeError, KeyError, RuntimeError, TypeError):  # another PyTorch
            return ""
        return ",".join(filter(None, devices))

    def _device(self, device: int, stats: "dict[str, Any]") -> str:
        if stats["num_ooms"] > self._ooms.get(device, (0, 0.0))[0]:
            self._ooms[device] = stats["num_ooms"], monotonic()
        allocated, reserved = stats["allocated_bytes"]["all"], stats["reserved_bytes"]["all"]
        if not (reserved["peak"] or stats["num_ooms"]):
            return ""
        if device not in self._uuids:  # PyTorch has read the properties already, as it started CUDA
            self._uuids[device] = str(getattr(self._cuda.get_device_properties(device), "uuid", ""))
        return (
            f'{{"uuid":"{self._uuids[device]}","allocated":{allocated["current"]},"peak":{allocated["peak"]},'
            f'"reserved":{reserved["current"]},"split":{stats["inactive_split_bytes"]["all"]["current"]}}}'
        )


def _has_room_for(objects: int) -> bool:
    """Whether that many can be made before Python collects."""
    return not (gc.isenabled() and 0 < gc.get_threshold()[0] < gc.get_count()[0] + objects)


def _oom_message(error: "BaseException | None") -> str:
    """CUDA's words, if it or one of its causes is an OOM. A parent's error can quote its worker's."""
    for _ in range(_MAX_CAUSES):
        if error is None:
            break
        text = f": {error.args[0]}" if error.args and isinstance(error.args[0], str) else ""
        for words in _OUT_OF_MEMORY:
            if f": {words}" in text:
                return text[text.rindex(words) :][:2000]
        error = error.__cause__
    return ""


def _report_end() -> None:
    """Tells `jobtop run` of an uncaught exception, which Python has printed by now, or of a late OOM."""
    error, uuid = getattr(sys, "last_value", None), _ALLOCATOR.last_oom()
    if message := _oom_message(error):
        cause = "oom"
    elif error is not None:
        cause = "caught-oom" if _oom_message(error.__context__) else "error"
    elif uuid is not None:
        cause = "caught-oom"
    else:
        return
    try:
        sockets = __import__("_socket")
        address = f"\0jobtop-run-{os.stat('/proc/self/ns/pid').st_ino}-{_RUN}"
        sender = sockets.socket(sockets.AF_UNIX, sockets.SOCK_DGRAM)
        try:
            text = f"{cause}\n{_ALLOCATOR.is_started:d}\n{uuid or ''}\n{message}"
            sender.sendto(text.encode(errors="replace"), sockets.MSG_DONTWAIT, address)
        finally:
            sender.close()
    except (ImportError, OSError):  # that jobtop has gone, or is on another machine
        return


_GC_HOOK = sys.modules["jobtop_gc"]
_RUN = os.environ.get("JOBTOP_RUN")
_ALLOCATOR = _Allocator()
if _RUN and os.environ.get("JOBTOP_CUDA_HOOK") != "0":
    # It must come before the finder that finds PyTorch's modules.
    _names = [getattr(finder, "__name__", "") for finder in sys.meta_path]
    sys.meta_path.insert(_names.index("PathFinder") if "PathFinder" in _names else 0, _ALLOCATOR)
    atexit.register(_report_end)
