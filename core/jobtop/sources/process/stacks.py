"""Reads the Python stacks of processes several times over, to learn where each thread stays."""

import os
import re
import time
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

from jobtop.background import in_parallel, in_time
from jobtop.masking import mask_text
from jobtop.sample.process import ProcessId
from jobtop.sample.stacks import Frame, ProcessStacks, Thread, ThreadWait
from jobtop.sources.linux.procfs import Procfs
from jobtop.sources.process.py_spy import DeniedError, DumpedFrame, DumpedThread, StackError, dump, why_denied
from jobtop.sources.process.thread_use import Runs, kernel_ids, runs_of, wait_of, written_by

Dumper = Callable[[ProcessId], tuple[DumpedThread, ...]]

LOOKS, STILL_LOOKS = 5, 3  # how many are taken, and how many of them must succeed to call a thread still
AT_ONCE = 8  # py-spy's start, which is most of its time, needs a CPU
TRIES = 3  # a stack that changes while it is read makes py-spy fail
READ_SECONDS = 2
MAX_FRAMES, MAX_TEXT, MAX_MAPS = 200, 1000, 1 << 24
NOT_PYTHON = "it is not Python"
DENIED = "only its owner and root may read its stack; run jobtop as one of them"

_LIBRARY = re.compile(
    r"/(site|dist)-packages/|/lib(64)?/(python|pypy)\d[\d.]*t?(\.zip)?/|^<frozen |/bin/[^/.]+$"
    r"|/torch/(autograd|cuda|distributed|multiprocessing|nn|utils)/"  # PyTorch, built in its source tree
)


class _Look(NamedTuple):
    thread: DumpedThread
    frames: tuple[Frame, ...]
    wait: ThreadWait = "unknown"
    written: int | None = None


def read_stacks(
    processes: Sequence[ProcessId], seconds: float, *, looks: int = LOOKS, fallback: Dumper | None = None
) -> tuple[ProcessStacks, ...]:
    """Look at each process several times within about `seconds`. `fallback` serves where py-spy is denied."""
    procfs = Procfs()
    watches = [_Watch(procfs, process, fallback) for process in processes]
    began = time.monotonic()
    for number in range(looks):
        # The gaps grow, so that the looks do not fall in step with a loop.
        share = (number / (looks - 1)) ** 1.3 if number else 0
        time.sleep(max(0, began + share * seconds - time.monotonic()))
        in_parallel(_Watch.look, watches, dumps_at_once())
        if not any(watch.is_readable for watch in watches):
            break
    return tuple(watch.result() for watch in watches)


def dumps_at_once() -> int:
    return min(AT_ONCE, len(os.sched_getaffinity(0)) + 1)


def frames_of(thread: DumpedThread) -> list[tuple[Frame, DumpedFrame]]:
    """A thread's frames, masked, without those that a worker inherited from the process that forked it."""
    frames = []
    for frame in thread.frames:
        if frame.name.endswith("_bootstrap") and frame.filename.endswith("multiprocessing/process.py"):
            break
        file, function = mask_text(frame.filename[:MAX_TEXT]), mask_text(frame.name[:MAX_TEXT])
        frames.append((Frame(file, frame.line, function, bool(_LIBRARY.search(frame.filename))), frame))
    return frames


def check_python(procfs: Procfs, process: ProcessId) -> None:
    """Raise StackError unless this is a living Python, or a program that embeds one, that may be read."""

    def is_python() -> bool:
        if "python" in os.path.basename(procfs.link(process.pid, "exe")):
            return True
        with open(f"{procfs.root}/{process.pid}/maps", "rb") as maps:
            return b"/libpython" in maps.read(MAX_MAPS)

    found = procfs.current(process)
    if not found or found.state == "zombie":
        raise StackError("it has ended")
    try:
        if not in_time(READ_SECONDS, is_python):
            raise StackError(NOT_PYTHON)
    except PermissionError:
        raise StackError(DENIED) from None
    except OSError:
        raise StackError(
            "it could not be read in time" if procfs.current(process) else "it has ended"
        ) from None


class _Watch:
    """The looks at one process."""

    def __init__(self, procfs: Procfs, process: ProcessId, fallback: Dumper | None) -> None:
        self._procfs, self._process, self._fallback = procfs, process, fallback
        self._looks: list[dict[int, _Look]] = []  # each by Python's own id of the thread
        self._runs: list[tuple[float, dict[int, Runs]]] = []
        self._ids: dict[int, int] = {}  # the kernel's, of threads for which Python states none
        self._reason: str | None = None
        self._is_denied = False
        self.is_readable = True

    def look(self) -> None:
        if not self.is_readable:
            return
        try:
            self._runs.append((time.monotonic(), runs_of(self._procfs, self._process.pid)))
            if len(self._runs) == 1:
                check_python(self._procfs, self._process)
            self._looks.append(self._looks[-1] if self._has_not_run() else self._read())
        except OSError:
            self._reason, self.is_readable = "it has ended", False
        except StackError as error:
            self._reason, self.is_readable = str(error), bool(self._looks) and not self._is_denied

    def result(self) -> ProcessStacks:
        process, clock = self._process, self._procfs.clock()
        now = self._procfs.current(process)
        if not now or now.state == "zombie":  # what was read may be about the pid's next owner
            return ProcessStacks(process, clock, reason="it has ended")
        if not self._looks:
            wait = wait_of(self._procfs, process.pid, process.pid)
            return ProcessStacks(
                process, clock, reason=self._reason, wait=wait, python=self._reason != NOT_PYTHON
            )
        threads = [self._thread(key) for key in reversed(self._looks[-1])]
        return ProcessStacks(
            process, clock, tuple(thread for thread in threads if thread.frames or thread.main)
        )

    def _has_not_run(self) -> bool:
        """Whether no Python thread has run since the last look, so that the stacks must be the same."""
        if not self._looks or self._reason:
            return False
        (_, before), (_, now) = self._runs[-2:]
        ids = [self._kernel_id(key, self._looks[-1]) for key in self._looks[-1]]
        if any(look.wait == "running" for look in self._looks[-1].values()):
            return False
        return bool(now) and (
            before == now or all(id in now and before.get(id or 0) == now[id or 0] for id in ids)
        )

    def _read(self) -> dict[int, _Look]:
        pid = self._process.pid
        before = wait_of(self._procfs, pid, pid)  # a hook that has just answered is still running
        looks = {
            thread.thread_id: _Look(thread, tuple(frame for frame, _ in frames_of(thread)))
            for thread in self._dump()
            if not (thread.frames and thread.frames[-1].filename.endswith("/jobtop_cuda.py"))  # jobtop's own
        }
        if unknown := [key for key in looks if not self._kernel_id(key, looks)]:  # as before Python 3.11
            self._ids |= kernel_ids(self._procfs, pid, unknown)
        for key, look in looks.items():
            if id := self._kernel_id(key, looks):
                wait = before if id == pid else wait_of(self._procfs, pid, id)
                looks[key] = look._replace(wait=wait, written=written_by(self._procfs, pid, id))
            elif look.thread.active and not self._others_rest():
                looks[key] = look._replace(wait="running")
        return looks

    def _dump(self) -> tuple[DumpedThread, ...]:
        for tries_left in reversed(range(TRIES)):
            if self._is_denied:
                break
            try:
                return dump(self._process.pid)
            except DeniedError:
                self._is_denied = True
            except StackError as error:
                if not tries_left or "in time" in str(error):
                    raise
        if threads := self._fallback(self._process) if self._fallback else ():
            return threads
        raise StackError(why_denied())

    def _others_rest(self) -> bool:
        """Whether only the main thread is awake. Before Python 3.11, py-spy only guesses which others are."""
        pid = self._process.pid
        return all(wait_of(self._procfs, pid, id) != "running" for id in self._runs[-1][1] if id != pid)

    def _kernel_id(self, key: int, looks: dict[int, _Look]) -> int | None:
        stated = looks[key].thread.os_thread_id
        if stated in self._runs[-1][1]:  # in a container or a fork, Python may know it by another number
            return stated
        if key == next(reversed(looks)):
            return self._process.pid
        found = self._ids.get(key)
        return found if found in self._runs[-1][1] else None

    def _thread(self, key: int) -> Thread:
        last = self._looks[-1]
        looks = [each[key] for each in self._looks if key in each]
        wait = Counter(look.wait for look in looks).most_common(1)[0][0]
        frames, stays = _common_frames([look.frames for look in looks])
        (began, before), (ended, after) = self._runs[0], self._runs[-1]
        id, cpu_percent, wakes = self._kernel_id(key, last), None, None
        if id and id in before and id in after and ended > began:
            cpu_percent = round(100 * (after[id].cpu_seconds - before[id].cpu_seconds) / (ended - began), 1)
            wakes = after[id].times - before[id].times
        first, latest = looks[0].written, looks[-1].written
        is_same = len({look.frames for look in looks}) == 1 or (stays and wait == "running")
        return Thread(
            name=mask_text((last[key].thread.thread_name or "")[:MAX_TEXT]),
            frames=frames[:MAX_FRAMES],
            main=key == next(reversed(last)),
            held=is_same and len(looks) == len(self._looks) >= STILL_LOOKS,
            lines=len({look.frames[:1] for look in looks}) if stays else 1,
            wait=wait,
            cpu_percent=None if self._is_denied else cpu_percent,
            wakes=None if self._is_denied else wakes,  # asking the hook wakes it
            runs=after[id].times if id and id in after else None,
            written=None if first is None or latest is None or self._is_denied else latest - first,
            holds_gil=2 * sum(look.thread.owns_gil for look in looks) > len(looks),
        )


def _common_frames(stacks: list[tuple[Frame, ...]]) -> tuple[tuple[Frame, ...], bool]:
    """The frames down to the deepest function that a thread never left, and whether it called no other.

    That function has the line at which the thread was seen most often.
    """
    common: list[Frame] = []
    for level in zip(*map(reversed, stacks), strict=False):
        if len({(frame.file, frame.function) for frame in level}) > 1:
            break
        common.append(Counter(level).most_common(1)[0][0])
        if len(set(level)) > 1:
            break
    return tuple(reversed(common)) or stacks[-1], all(len(stack) == len(common) for stack in stacks)
