"""Finds files in /dev/shm and System V segments that nobody uses. They take RAM until they are deleted."""

import re
from collections.abc import Iterator

from jobtop.analysis.findings.rule import Rule, RuleContext
from jobtop.analysis.findings.zombies import IDLERS
from jobtop.analysis.jobs.programs import SESSION_ROLES
from jobtop.sample.probes import ShmFile, ShmSegment
from jobtop.sample.process import ProcessSample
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
        abandoned: dict[int, list[ShmSegment]] = {}
        for segment in context.sample.traces.shm_segments or ():
            if context.sample.time - segment.used >= self.config.orphan_after:
                abandoned.setdefault(segment.uid, []).append(segment)
        for uid in sorted({*by_owner, *abandoned}):
            files, segments = by_owner.get(uid, []), abandoned.get(uid, [])
            size = sum(file.size for file in files)
            if size + sum(segment.size for segment in segments) >= self.config.shm_size:
                if files:
                    yield self._finding(context, uid, files, size)
                if segments:
                    yield self._segments_finding(context, uid, segments)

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
        bare = not in_folder and not _SUFFIX.search(first.path)  # as the objects that libraries share are
        if bare and first.count == 1:
            return True
        # A copy keeps the old time of writing, so a read counts from when the file got here.
        reads = [f.accessed for f in files if f.accessed and f.accessed > (f.changed or 0) + LATER_SECONDS]
        last = max(reads, default=0)
        if reads and now - last < READ_SECONDS and self._may_have_reader(context, files, last, bare):
            return False
        return not in_folder or now - max(file.changed or file.modified for file in files) >= STAGED_SECONDS

    def _may_have_reader(
        self, context: RuleContext, files: list[ShmFile], last_read: float, bare: bool
    ) -> bool:
        """Whether a process is alive that could be the one that reads the files."""
        sample, uid = context.sample, files[0].uid
        read_at = last_read - sample.time + sample.clock
        enough = min(sum(file.size for file in files), self.config.shm_size)
        own = context.tree.processes.get(sample.own_pid or 0)
        ours = {process.pid for process in (own, *context.tree.ancestors(own))} if own else set()
        for process in context.tree.processes.values():
            # Under relatime a later reader leaves no stamp, and root stages data for other users.
            has_read = (process.read_bytes or 0) >= enough and uid in {process.uid, 0}
            was_there = process.uid == uid and process.start_time <= read_at + LATER_SECONDS
            # Mapping a shared object stamps it too, so bare names need both signs.
            fits = (was_there and has_read) if bare else (was_there or has_read)
            if fits and process.pid not in ours and _runs_work(context, process, ours):
                return True
        return False

    def _finding(self, context: RuleContext, uid: int, files: list[ShmFile], size: int) -> Finding:
        now, whose = context.sample.time, f"{counted(sum(file.count for file in files), 'file')} of uid {uid}"
        evidence = [
            f"{file.path}{f' and {file.count - 1} more like it' * (file.count > 1)}:"
            f" {format_size(file.size)}, written {format_duration(now - file.modified)} ago."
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

    def _segments_finding(self, context: RuleContext, uid: int, segments: list[ShmSegment]) -> Finding:
        segments = sorted(segments, key=lambda segment: -segment.size)
        size, listed = sum(segment.size for segment in segments), segments[:MAX_LISTED]
        evidence = [
            f"Segment {segment.id}: {format_size(segment.size)}, made by pid {segment.creator},"
            f" last used {format_duration(context.sample.time - segment.used)} ago."
            for segment in listed
        ]
        evidence.append("The process that made each one has ended, and so has the last that used it.")
        if any(segment.key for segment in segments):
            evidence.append("A segment that has a key may have been left for a later job to attach.")
        command = " ".join(("ipcrm", *(f"-m {segment.id}" for segment in listed)))
        rest = f" That removes the largest {MAX_LISTED}; `ipcs -m` lists all." * (len(segments) > MAX_LISTED)
        return Finding(
            self.kind,
            (),
            f"No process has attached {format_size(size)} of System V shared memory:"
            f" {counted(len(segments), 'segment')} of uid {uid}",
            id=f"{self.kind}:sysv:{uid}",
            evidence=tuple(evidence),
            remedy=f"If no later job will attach them, run `{command}`.{rest}",
            memory=size,
            subjects=tuple(sorted(f"segment {segment.id}" for segment in segments)),
        )


def _data_set_of(file: ShmFile) -> str:
    """The name of a file's data set: its folder, or a series of numbered files such as `part-1.tar`."""
    entry, in_folder, _ = file.path.removeprefix("/dev/shm/").partition("/")
    return re.sub(r"\d+", "0", entry) if not in_folder and _SUFFIX.search(entry) else entry


def _runs_work(context: RuleContext, process: ProcessSample, ours: set[int]) -> bool:
    """Whether it is a program or a script under way, and not a daemon, a terminal or an idle shell."""
    if process.kernel or process.state == "zombie" or process.name in IDLERS:
        return False
    program = context.grouping.programs[process.pid]
    if program.role in SESSION_ROLES or program.title == "jobtop" or program.daemon:
        return False
    return not program.shell or any(child.pid not in ours for child in context.tree.children(process.pid))
