"""Finds large files in /dev/shm that no visible process uses. They take RAM until someone deletes them."""

import re
from collections.abc import Iterator

from jobtop.analysis.findings.rule import Rule, RuleContext
from jobtop.sample import ShmFile
from jobtop.snapshot import Finding
from jobtop.text import counted
from jobtop.units import DAY, HOUR, format_duration, format_size

MAX_LISTED = 10
STAGED_SECONDS = HOUR  # for the job to start that will read a folder
READ_SECONDS = DAY + HOUR  # under relatime, a file that is read again and again is stamped once a day
LATER_SECONDS = 1  # a shared object is mapped, which counts as a read, as soon as it is made

_SUFFIX = re.compile(r"\.[A-Za-z]\w{0,10}$")
_CREATOR_PID = re.compile(r"/dev/shm/(?:joblib_memmapping_folder|torch)_(\d+)_")


class ShmLeftovers(Rule):
    kind = "shm-leftovers"

    def check(self, context: RuleContext) -> Iterator[Finding]:
        sets: dict[tuple[int, str], list[ShmFile]] = {}
        for file in context.sample.traces.shm_files or ():
            sets.setdefault((file.uid, _data_set_of(file)), []).append(file)
        by_owner: dict[int, list[ShmFile]] = {}
        for (uid, _), files in sets.items():
            if self._is_leftover(context, files):
                by_owner.setdefault(uid, []).extend(files)
        for uid, files in by_owner.items():
            if (size := sum(file.size for file in files)) >= self.config.shm_size:
                yield self._finding(context, uid, files, size)

    def _is_leftover(self, context: RuleContext, files: list[ShmFile]) -> bool:
        now, first = context.sample.time, files[0]
        if any(file.held is not False or file.opened or file.named for file in files):
            return False
        if now - max(max(file.modified, file.accessed or 0) for file in files) < self.config.orphan_after:
            return False
        if creator := _CREATOR_PID.match(first.path):
            process = context.tree.processes.get(int(creator[1]))
            return not process or process.uid != first.uid or process.state == "zombie"
        in_folder = first.path.count("/") > 3
        if not in_folder and not _SUFFIX.search(first.path):
            return True
        # A copy keeps the old time of writing, so a read counts from when the file got here.
        reads = [f.accessed for f in files if f.accessed and f.accessed > (f.changed or 0) + LATER_SECONDS]
        if reads and now - max(reads) < READ_SECONDS and _may_have_reader(context, first.uid):
            return False
        return not in_folder or now - max(file.changed or file.modified for file in files) >= STAGED_SECONDS

    def _finding(self, context: RuleContext, uid: int, files: list[ShmFile], size: int) -> Finding:
        now, whose = context.sample.time, f"{counted(len(files), 'file')} of uid {uid}"
        evidence = [
            f"{file.path}: {format_size(file.size)}, written {format_duration(now - file.modified)} ago."
            for file in sorted(files, key=lambda file: -file.size)[:MAX_LISTED]
        ]
        if not context.sample.complete:
            evidence.append("A process outside this container, or hidden from this user, may still use them.")
        return Finding(
            self.kind,
            (),
            f"No visible process holds {format_size(size)} in /dev/shm: {whose}",
            id=f"{self.kind}:{uid}",
            evidence=tuple(evidence),
            remedy="Delete them if the job that made them has ended and no other job will read them.",
            memory=size,
            subjects=tuple(sorted({"/".join(file.path.split("/")[:4]) for file in files})),  # a folder is one
        )


def _data_set_of(file: ShmFile) -> str:
    """The name of a file's data set: its folder, or a series of numbered files such as `part-1.tar`."""
    entry, in_folder, _ = file.path.removeprefix("/dev/shm/").partition("/")
    return re.sub(r"\d+", "0", entry) if not in_folder and _SUFFIX.search(entry) else entry


def _may_have_reader(context: RuleContext, uid: int) -> bool:
    return not context.sample.complete or any(
        process.uid == uid for process in context.tree.processes.values()
    )
