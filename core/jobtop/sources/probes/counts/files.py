"""Counts each process's descriptors, and tells what those are that pile up."""

import contextlib
import os
import resource
from collections import Counter
from collections.abc import Collection, Iterator

from msgspec.structs import replace

from jobtop.masking import mask_text
from jobtop.sample.probes import MIN_COUNT_LIMIT, Count
from jobtop.sample.process import ProcessId, ProcessSample
from jobtop.sources.linux.procfs import Procfs
from jobtop.sources.linux.rlimits import read_rlimit
from jobtop.sources.probes.counts.shortlist import MIN_RISE, Shortlist
from jobtop.text import printable

MAX_PROCESSES = 16
LISTED_A_SECOND = 2000  # entries of one process's folder, which cost about 0.2% of a CPU
DESCRIBE_SECONDS, MAX_LINKS = 5, 100
MAX_FOLDERS, MAX_KINDS, MAX_PATH = 3, 4, 100


class OpenFiles:
    def __init__(self, procfs: Procfs, attached: bool) -> None:
        self._procfs, self._attached = procfs, attached
        self.shortlist: Shortlist[ProcessId] = Shortlist(MAX_PROCESSES, attached)
        self._count_after: dict[ProcessId, float] = {}
        self._described: dict[ProcessId, tuple[float, int]] = {}  # when, and at what count

    def read(
        self, now: float, processes: Collection[ProcessSample], ran: Collection[ProcessSample] | None
    ) -> list[Count]:
        shortlist = self.shortlist
        self._count_after = {id: due for id, due in self._count_after.items() if due > now}
        for id in {*shortlist.rising(now), *(process.id for process in ran or ())} - self._count_after.keys():
            try:
                self._count(id, now)
            except OSError:
                shortlist.forget(id)
        if ran is not None:
            pids = {id.pid for id in shortlist.known}
            shortlist.choose({p.id for p in processes if p.pid in pids and p.state != "zombie"}, now)
            self._described = {id: seen for id, seen in self._described.items() if id in shortlist.chosen}
        for id, count in zip(shortlist.chosen, shortlist.counts(), strict=True):
            with contextlib.suppress(OSError):
                self._describe(id, count, now)
        return shortlist.counts()

    def _count(self, id: ProcessId, now: float) -> None:
        folder = f"{self._procfs.root}/{id.pid}/fd"
        if not (used := os.stat(folder).st_size):  # the size is the count from Linux 6.2 on
            used = len(os.listdir(folder))
            self._count_after[id] = now + used / LISTED_A_SECOND
        last = self.shortlist.last(id)
        if used >= MIN_COUNT_LIMIT or last or self._attached:  # most have fewer, and need no second read
            soft, hard = read_rlimit(self._procfs, id.pid, resource.RLIMIT_NOFILE)
            if soft is not None:
                count = Count(used, soft, process=id, hard_limit=hard, newest=last.newest if last else ())
                self.shortlist.note(id, count, now)

    def _describe(self, id: ProcessId, count: Count, now: float) -> None:
        """Sample the descriptors that it has gained. The kernel hands out the lowest free number."""
        rise = self.shortlist.rise(id)
        when, at = self._described.get(id, (0.0, 0))
        is_due = at != count.used and now - when >= max(DESCRIBE_SECONDS, 2 * count.used / LISTED_A_SECOND)
        if not (is_due and (rise >= MIN_RISE or count.is_full)):
            return
        self._described[id] = now, count.used
        folder = f"{self._procfs.root}/{id.pid}/fd"
        newest = sorted(map(int, os.listdir(folder)))[-rise if rise >= MIN_RISE else 0 :]
        # Runs of four, since an even step would see only one of a pipe and a socket that leak in turn.
        step = max(1, len(newest) // MAX_LINKS)
        links = []
        for number in [number for index, number in enumerate(newest) if index // 4 % step == 0]:
            with contextlib.suppress(FileNotFoundError):
                links.append(os.readlink(f"{folder}/{number}"))
        if links:
            self.shortlist.note(id, replace(count, newest=kinds_of(links)), now)


def kinds_of(links: list[str]) -> tuple[tuple[str, int], ...]:
    """What descriptors with these links are, in words, each with its number. The commonest come first."""
    kinds = Counter(_kind(link) for link in links if not link.startswith("/"))
    for words, number in _files([link.removesuffix(" (deleted)") for link in links if link.startswith("/")]):
        kinds[words] += number
    return tuple((printable(mask_text(words)), number) for words, number in kinds.most_common(MAX_KINDS))


def _kind(link: str) -> str:
    """Words for a link such as `socket:[123]` or `anon_inode:[eventfd]`."""
    kind, _, name = link.partition(":")
    if kind in {"socket", "pipe"}:
        return f"{kind}s"
    return f"{name.strip('[]') if kind == 'anon_inode' else kind} descriptors"


def _files(paths: list[str]) -> Iterator[tuple[str, int]]:
    folders: dict[str, list[str]] = {}
    for path in paths:
        folders.setdefault(os.path.dirname(path), []).append(path)
    if len(folders) > MAX_FOLDERS and max(map(len, folders.values())) < len(paths) / 2:
        folders = {os.path.commonpath(paths): paths}
    for folder, inside in folders.items():
        example = Counter(inside).most_common(1)[0][0]
        if inside.count(example) > len(inside) / 2:
            yield f"descriptors for {example[:MAX_PATH]}", len(inside)
        else:
            name = example[len(folder) :].lstrip("/")
            yield f"files in {folder[:MAX_PATH]} such as {name[:MAX_PATH]}", len(inside)
