"""The file locks that stopped processes hold, and the processes that want them.

The kernel lists a waiter that blocks. One that polls shows only in that it keeps waking, and has the lock
file open: all the time, or for a few microseconds at each try.
"""

import contextlib
import ctypes
import io
import itertools
import math
import os
import re
import select
import stat
import struct
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import NamedTuple

from jobtop.sample.process import ProcessId, ProcessSample
from jobtop.sample.waits import LockWait
from jobtop.sources.linux.descriptors import WRITE, is_open_for, open_files
from jobtop.sources.linux.procfs import Procfs
from jobtop.units import KIB

WATCH_SECONDS = 1.1  # filelock tries every 0.05 s, and few programs try less often than once a second
CATCH_SECONDS = 0.5  # for each of two ways to see who it is that opens a file so briefly
MOMENT_SECONDS = 0.02
EXPLAINED = 0.75  # of the opens, by the wakes of those that were caught; then the search ends
MIN_OPENS = 2  # one may be a glance by `cat` or another jobtop
BUSY_SHARE = 0.1  # of a CPU; a process that uses more has gone on without the lock
MAX_CANDIDATES = 12  # with more, each is looked at too seldom
CPU_SHARE = 0.01  # the most that the search for pollers may cost
MAX_LOCK_SIZE = KIB  # a larger file holds data, and is opened for other reasons than its lock

_IN_OPEN, _IN_CLOSE = 0x20, 0x18  # a close between two opens keeps the kernel from merging them
MAX_EVENT_BYTES = 64 * KIB
_EVENT = struct.Struct("iIII")
_LOCK = re.compile(rb"^(?:lock:\s+)?\d+: +(?P<waits>-> +)?(?P<lock>(?:FLOCK|POSIX|OFDLCK) .*)$", re.MULTILINE)


class _Held(NamedTuple):
    holder: ProcessId
    link: str
    path: str
    locks: frozenset[bytes]  # as /proc/locks spells them; none for a soft lock, whose existence is the lock


class _Activity(NamedTuple):
    cpu_seconds: float
    wakes: int

    def since(self, before: "_Activity") -> "_Activity":
        return _Activity(self.cpu_seconds - before.cpu_seconds, self.wakes - before.wakes)

    @property
    def only_polls(self) -> bool:
        return self.wakes > 0 and self.cpu_seconds < BUSY_SHARE * WATCH_SECONDS


class StoppedLocks:
    def __init__(self, procfs: Procfs) -> None:
        self._procfs = procfs
        self._pollers: list[LockWait] = []
        self._searched: set[_Held] = set()
        self._lockless: set[tuple[ProcessId, bytes]] = set()
        self._due = 0.0

    def waits(
        self, now: float, stopped: Collection[ProcessSample], processes: Mapping[int, ProcessSample]
    ) -> tuple[LockWait, ...] | None:
        """The waits for the locks of some stopped processes. This takes over a second if there may be any."""
        held = self._held(stopped, processes)
        started, lock_files = time.thread_time(), list(filter(_is_lock_file, held))
        if not (lock_files or any(self._blocked(held, processes))):
            self._searched, self._pollers = set(), []
            return None
        searches = bool(lock_files) and (now >= self._due or not held <= self._searched)
        known = {wait.process for wait in self._pollers}
        others = [p for p in processes.values() if _may_poll(p) and (searches or p.id in known)]
        before = {
            id: self._activity(id.pid) for id in (*(lock.holder for lock in held), *(p.id for p in others))
        }
        opens = _count_opens(lock_files)
        spent = {id: self._activity(id.pid).since(activity) for id, activity in before.items()}
        waking = {p.id: spent[p.id].wakes for p in others if spent[p.id].only_polls}
        # A tracer or a CPU limiter stops a process many times a second, and it gets on in between.
        still = {lock for lock in held if not spent[lock.holder].wakes}
        pollers = []
        for lock in still.intersection(lock_files):
            pollers += self._pollers_of(lock, opens.get(lock.path, 0), waking, searches)
        self._pollers = pollers
        if searches:
            self._searched, self._due = held, now + (time.thread_time() - started) / CPU_SHARE
        found = {(wait.process, wait.path): wait for wait in (*pollers, *self._blocked(still, processes))}
        return tuple(found[key] for key in sorted(found)) or None

    def _held(self, stopped: Collection[ProcessSample], processes: Mapping[int, ProcessSample]) -> set[_Held]:
        """The locks of stopped processes. One that has none is read again only after it has run."""
        held, lockless = set(), set()
        for process in stopped:
            with contextlib.suppress(OSError):
                runs = process.id, self._procfs.read(process.pid, "schedstat")
                if runs in self._lockless or not (locks := list(self._held_by(process))):
                    lockless.add(runs)
                    continue
                for lock in locks:
                    takers = (processes.get(int(text.split()[3])) for text in lock.locks)
                    if not any(map(self._can_release, takers)):
                        held.add(lock)
        self._lockless = lockless
        return held

    def _held_by(self, process: ProcessSample) -> Iterator[_Held]:
        with contextlib.suppress(OSError):
            for link, path in open_files(self._procfs, process.pid):
                if not path.startswith("/"):
                    continue
                locks = _locks_through(link)
                is_soft = not locks and path.endswith(".lock") and is_open_for(link, WRITE)
                if locks or (is_soft and _names(link, process)):
                    yield _Held(process.id, link, os.fsencode(path).decode(errors="replace"), locks)

    def _can_release(self, taker: ProcessSample | None) -> bool:
        """Whether the process that took a lock, and handed it on to a stopped child, is still at work."""
        if not taker or taker.state in {"stopped", "zombie"}:
            return False
        with contextlib.suppress(OSError):  # flock(1) only waits for its command
            return taker.threads > 1 or self._procfs.read(taker.pid, "wchan") != b"do_wait"
        return False

    def _blocked(self, held: Collection[_Held], processes: Mapping[int, ProcessSample]) -> Iterator[LockWait]:
        """The waiters that /proc/locks lists, under the number of the lock that is in their way."""
        by_text = {
            text: lock
            for lock in sorted(held, key=lambda lock: lock.holder, reverse=True)
            for text in lock.locks
        }
        lock = None
        with contextlib.suppress(OSError), open(f"{self._procfs.root}/locks", "rb") as table:
            for line in table.read().splitlines():
                if not (match := _LOCK.match(line)):
                    lock = None
                elif not match["waits"]:
                    lock = by_text.get(match["lock"])
                elif lock and (waiter := processes.get(int(match["lock"].split()[3]))):
                    yield LockWait(waiter.id, lock.holder, lock.path, "blocks")

    def _pollers_of(
        self, lock: _Held, opens: int, waking: Mapping[ProcessId, int], searches: bool
    ) -> list[LockWait]:
        """The pollers among the processes that keep waking. `waking` has how often each one did."""
        keepers = [id for id in waking if self._keeps_open(id.pid, lock)]
        found = [LockWait(id, lock.holder, lock.path, "keeps-open") for id in keepers]
        if opens >= MIN_OPENS:
            rest = {id: wakes for id, wakes in waking.items() if id not in keepers and wakes >= MIN_OPENS}
            known = {
                w.process for w in self._pollers if (w.path, w.how) == (lock.path, "reopens")
            } & rest.keys()
            caught = self._catch(lock, opens, rest, known) if searches else known
            found += [LockWait(id, lock.holder, lock.path, "reopens") for id in caught]
        return found

    def _keeps_open(self, pid: int, lock: _Held) -> bool:
        """Whether a process has the file open with no lock of its own, and not just for a moment."""
        with contextlib.suppress(OSError):
            links = [link for link, path in open_files(self._procfs, pid) if path == lock.path]
            if lock.locks and links and not any(map(_locks_through, links)):
                time.sleep(MOMENT_SECONDS)
                return os.path.samefile(links[0], lock.link)
        return False

    def _catch(
        self, lock: _Held, opens: int, wakes: Mapping[ProcessId, int], known: set[ProcessId]
    ) -> set[ProcessId]:
        """The processes that are seen with the file open, in the descriptor that they would be given next.

        On a poller's own CPU, jobtop can look only if the open wakes it. From another CPU it must spin.
        """
        caught = set(known)
        likeliest = sorted(wakes.keys() - known, key=lambda id: abs(math.log(wakes[id] / opens)))
        links = {link: id for id in likeliest[:MAX_CANDIDATES] if (link := self._next_descriptor(id.pid))}
        allowed = os.sched_getaffinity(0)

        def look(cpus: set[int], pause: Callable[[], object]) -> None:
            os.sched_setaffinity(0, cpus or allowed)  # of this thread alone
            deadline = time.monotonic() + CATCH_SECONDS
            while sum(wakes[id] for id in caught) < EXPLAINED * opens and time.monotonic() < deadline:
                pause()
                caught.update(id for link, id in links.items() if _leads_to(link, lock.path))

        if links:
            with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
                stack.callback(os.sched_setaffinity, 0, allowed)
                theirs = {int(self._procfs.stat_fields(likeliest[0].pid)[36])}
                events, _ = stack.enter_context(_watching([lock], _IN_OPEN))
                look(allowed & theirs, lambda: _await_event(events))
                look(allowed - theirs, lambda: None)
        return caught

    def _next_descriptor(self, pid: int) -> str | None:
        folder = f"{self._procfs.root}/{pid}/fd"
        with contextlib.suppress(OSError):
            used = set(map(int, os.listdir(folder)))
            return f"{folder}/{next(number for number in itertools.count() if number not in used)}"
        return None

    def _activity(self, pid: int) -> _Activity:
        nanoseconds = wakes = 0
        with contextlib.suppress(OSError):
            for thread in self._procfs.threads(pid):
                ran, _, slices = self._procfs.read(pid, f"task/{thread}/schedstat").split()
                nanoseconds, wakes = nanoseconds + int(ran), wakes + int(slices)
        return _Activity(nanoseconds / 1e9, wakes)


def _may_poll(process: ProcessSample) -> bool:
    # Without `read_bytes`, its descriptors are denied too.
    is_other = process.pid != os.getpid() and not process.kernel and process.read_bytes is not None
    return is_other and process.state not in {"stopped", "zombie"}


def _locks_through(link: str) -> frozenset[bytes]:
    folder, _, number = link.rpartition("/")
    with open(f"{folder}info/{number}", "rb") as info:
        return frozenset(match["lock"] for match in _LOCK.finditer(info.read()))


def _names(link: str, process: ProcessSample) -> bool:
    """Whether a file is a soft lock that names this process as its holder."""
    found = os.stat(link)
    if not stat.S_ISREG(found.st_mode) or not 0 < found.st_size <= MAX_LOCK_SIZE:
        return False
    with open(link, "rb") as file:
        return bool(re.match(rb"(filelock/\d+\npid=)?%d\n\S" % process.pid, file.read(MAX_LOCK_SIZE)))


def _is_lock_file(lock: _Held) -> bool:
    """Whether the file is there only to be locked, and its holder shuts out everyone else."""
    with contextlib.suppress(OSError):
        found = os.stat(lock.link)
        is_exclusive = not lock.locks or any(b" WRITE " in text for text in lock.locks)
        return is_exclusive and stat.S_ISREG(found.st_mode) and found.st_size <= MAX_LOCK_SIZE
    return False


def _leads_to(link: str, path: str) -> bool:
    try:
        return os.readlink(link) == path
    except OSError:
        return False


@contextlib.contextmanager
def _watching(locks: Collection[_Held], mask: int) -> Iterator[tuple[io.FileIO, dict[int, str]]]:
    """The inotify events of some files, and the path of each watch."""
    libc = ctypes.CDLL(None)
    if (descriptor := libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)) < 0:
        raise OSError("inotify has no instance left")
    with io.FileIO(descriptor) as events:
        yield events, {libc.inotify_add_watch(descriptor, os.fsencode(k.link), mask): k.path for k in locks}


def _await_event(events: io.FileIO) -> None:
    events.read(MAX_EVENT_BYTES)
    poll = select.poll()
    poll.register(events, select.POLLIN)
    poll.poll(CATCH_SECONDS * 1000)


def _count_opens(locks: Collection[_Held]) -> dict[str, int]:
    """Watch for WATCH_SECONDS, and count how often each file is opened."""
    with contextlib.suppress(OSError), _watching(locks, _IN_OPEN | _IN_CLOSE) as (events, paths):
        time.sleep(WATCH_SECONDS)
        # An event has no name after it when the watch is on a file.
        found = _EVENT.iter_unpack(events.read(MAX_EVENT_BYTES) or b"")
        return Counter(paths[watch] for watch, mask, _, _ in found if mask & _IN_OPEN)
    time.sleep(WATCH_SECONDS)
    return {}
