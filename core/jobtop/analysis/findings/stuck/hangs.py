"""Uses stacks to find launches that deadlock at their start or spin, and to say where a stalled job waits.

Stacks are asked for only once a launch has written nothing for half of `stall_after`.
"""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field

from msgspec.structs import replace

from jobtop.analysis.findings.rule import Rule, RuleContext
from jobtop.analysis.findings.stuck.hang_verdict import (
    ELSEWHERE,
    Hang,
    awaits_start,
    is_whole,
    judge,
    signature,
)
from jobtop.analysis.findings.stuck.spins import has_moved_data, spin_of
from jobtop.analysis.findings.stuck.stalls import FINITE_KINDS, SERVER, Stalls, resting_since
from jobtop.analysis.jobs.env_tags import rank_of
from jobtop.analysis.jobs.programs import LAUNCHERS, OBSERVERS
from jobtop.analysis.jobs.totals import format_held
from jobtop.analysis.stacks.merge import Group, Member, Role, members_of, merge
from jobtop.analysis.stacks.wording import Verdict, verdict_on
from jobtop.config.findings import FindingsConfig
from jobtop.sample.process import ProcessId, ProcessSample
from jobtop.sample.stacks import ProcessStacks
from jobtop.sample.waits import RestingThread
from jobtop.snapshot import Finding, Job, held_by
from jobtop.units import format_duration

SILENT_PART = 0.5  # of `stall_after`, before the first stacks are read
HELD_PART = 0.25  # of `stall_after`, for which they must stay the same
SCAN_PART, SCAN_SECONDS = 0.05, 10
MAX_PROCESSES = 128  # of one job
MIN_THREADS = 3  # a communication library starts at least two of its own
WAIT_SECONDS = 10  # for which a stall's finding waits for its stacks
CPU_SECONDS = 1  # is progress


@dataclass
class _Reading:
    """A job's latest stacks, merged."""

    stacks: list[ProcessStacks]
    peers: list[Member]
    groups: list[Group]
    verdict: Verdict | None

    @property
    def is_complete(self) -> bool:
        return all(read.threads for read in self.stacks)

    @property
    def clock(self) -> float:
        return max(read.clock for read in self.stacks)


@dataclass
class _Silence:
    """A launch since it last made progress."""

    since: float
    marks: dict[ProcessId, ProcessSample]  # its ranks and their descendants, as they were then
    is_first: bool = False  # it has been silent for as long as jobtop has watched
    is_dated: bool = False  # `since` is earlier still, and comes from the kernel
    signature: Hashable = None
    clocks: list[float] = field(default_factory=list)  # of the first and the latest reading with it
    hang: Hang | None = None


class Hangs(Rule):
    kind = "stuck"

    def __init__(self, config: FindingsConfig, stalls: Stalls) -> None:
        super().__init__(config)
        self._stalls = stalls
        self._silences: dict[str, _Silence] = {}
        self._stalled: dict[str, float] = {}  # since when each job that `stalls` finds has awaited its stacks
        self._readings: dict[str, _Reading] = {}
        self._next_scan = 0.0
        self._looked_back = False
        self.wanted: set[ProcessId] = set()
        self.judged: set[str] = set()  # the jobs in which the stacks of every rank could be read

    def check(self, context: RuleContext) -> Iterator[Finding]:
        """The findings of `stalls`, with their stacks, and those that only stacks can show."""
        stalls = {finding.job or "": finding for finding in self._stalls.check(context)}
        if context.sample.traces.stacks is None:  # an older recording
            yield from stalls.values()
            return
        now = context.sample.clock
        if now >= self._next_scan:
            self._next_scan = now + min(SCAN_SECONDS, SCAN_PART * self.config.stall_after)
            self._scan(context)
        if context.sample.traces.resting and not self._looked_back:
            self._looked_back = True
            self._look_back(context, context.sample.traces.resting)
        self._stalled = {job: self._stalled.get(job, now) for job in stalls}
        latest = now - self._seconds(SILENT_PART)
        silent = [job for job, it in self._silences.items() if it.since <= latest and job in context.jobs]
        suspects = [context.jobs[job] for job in {*stalls, *silent}]
        self.wanted = {process for job in suspects for process in _pythons(context, job)}
        self._merge(context, suspects)
        self.judged &= self._silences.keys() - self._readings.keys()
        self.judged |= {job for job, it in self._readings.items() if it.peers and it.is_complete}
        for job in silent:
            if (finding := self._hang(context, context.jobs[job])) and job not in stalls:
                yield finding
        for job, stall in stalls.items():
            if finding := self._with_stacks(context, context.jobs[job], stall):
                yield finding

    def _seconds(self, part: float) -> float:
        return part * self.config.stall_after

    def _scan(self, context: RuleContext) -> None:
        now, before, self._silences = context.sample.clock, self._silences, {}
        for job in context.jobs.values():
            if job.kind in FINITE_KINDS and (processes := _ranks_and_below(context, job)):
                silence = before.get(job.id)
                if not silence or _has_progressed(context, silence, processes):
                    silence = _Silence(now, processes, is_first=not context.watched)
                self._silences[job.id] = silence

    def _look_back(self, context: RuleContext, resting: tuple[RestingThread, ...]) -> None:
        """Date the silences that began before jobtop did."""
        for silence in self._silences.values():
            threads = [thread for thread in resting if thread.process in silence.marks]
            since = resting_since(
                context.sample.clock, silence.marks.values(), threads, self.config.stall_after
            )
            if since and silence.is_first:
                silence.since, silence.is_dated = since, True

    def _merge(self, context: RuleContext, suspects: Iterable[Job]) -> None:
        stacks, before, self._readings = context.sample.traces.stacks or (), self._readings, {}
        for job in suspects:
            pids = set(job.pids)
            own = [read for read in stacks if read.process in self.wanted and read.process.pid in pids]
            if job.id in before and before[job.id].stacks == own:
                self._readings[job.id] = before[job.id]
            elif own:
                members = members_of(map(context.processes.__getitem__, job.pids), own)
                groups, peers = merge(members), [member for member in members if member.is_peer]
                self._readings[job.id] = _Reading(
                    own, peers, groups, verdict_on(groups, members) if groups else None
                )

    def _hang(self, context: RuleContext, job: Job) -> Finding | None:
        silence, reading, now = self._silences[job.id], self._readings.get(job.id), context.sample.clock
        if not reading:
            return None
        if reading.clock not in silence.clocks:
            held = signature(reading.groups)
            hang = judge(context, job, reading.groups, reading.peers) if held else None
            if not hang or (silence.clocks and held != silence.signature):
                self._silences[job.id] = _Silence(now, silence.marks)  # it works, so leave it for a while
                return None
            silence.signature, silence.hang, silence.clocks = held, hang, [*silence.clocks[:1], reading.clock]
        seconds = now - silence.since
        # Where the kernel has dated the silence, nothing has run that could have changed the stacks.
        has_held = silence.is_dated or silence.clocks[-1] - silence.clocks[0] >= self._seconds(HELD_PART)
        if not (silence.hang and reading.verdict and has_held and seconds >= self.config.stall_after):
            return None
        hang, place = silence.hang, reading.verdict.place
        spin, first = spin_of(context, job), {member.process.pid for member in reading.groups[0].members}
        if spin and spin.odd and not first <= {process.pid for process in spin.odd}:
            place = f"{spin.odd_clause}; {place}"  # the stacks alone do not single it out
        evidence = (
            f"For {format_duration(seconds)} its ranks have written nothing, and their stacks stay the same.",
            *hang.evidence,
            f"It holds {format_held(job)}.",
        )
        return Finding(
            self.kind,
            job.pids,
            f"{job.name} has made no progress for {format_duration(seconds)}: {place}"
            + (" (suspected)" if hang.doubt else ""),
            id=f"{self.kind}:stall:{job.id}",
            evidence=(*evidence, hang.doubt) if hang.doubt else evidence,
            remedy=_remedy(job, hang.doubt),
            action=None if hang.doubt else "kill",
            job=job.id,
            memory=held_by(job),
            gpu_memory=job.gpu_memory or None,
            suspected=bool(hang.doubt),
        )

    def _with_stacks(self, context: RuleContext, job: Job, stall: Finding) -> Finding | None:
        """A stall's finding with where it waits. Only the first one is recorded, so it waits for that."""
        if not (reading := self._readings.get(job.id)):
            is_due = _pythons(context, job) and context.sample.clock - self._stalled[job.id] < WAIT_SECONDS
            return None if is_due else stall
        if awaits_start(context, reading.groups, reading.peers):
            return None
        if not reading.verdict or reading.verdict.state != "waits":
            return stall
        evidence, suspected = (*stall.evidence, f"It holds {format_held(job)}."), stall.suspected
        all_wait = reading.groups[0].role == Role.PEER
        if not suspected and all_wait and is_whole(context, reading.peers) is False:
            evidence, suspected = (*evidence, ELSEWHERE), True
        start = stall.summary.rpartition("; it holds ")[0]
        return replace(
            stall,
            summary=f"{start}: {reading.verdict.place}{' (suspected)' * suspected}",
            evidence=evidence,
            remedy=_remedy(job, suspected),
            action=None if suspected else stall.action,
            suspected=suspected,
        )


def _remedy(job: Job, doubt: object) -> str:
    kill = "" if doubt else " If what it waits for will never come, kill it."
    return f"`jobtop why --job {job.id}`, or w on the screen, shows the stacks.{kill}"


def _pythons(context: RuleContext, job: Job) -> list[ProcessId]:
    """The processes whose stacks are read: the oldest first, as ranks are older than their workers."""
    programs = context.grouping.programs
    pids = (pid for pid in job.pids if programs[pid].python and programs[pid].title not in OBSERVERS)
    living = [
        process for process in map(context.tree.processes.__getitem__, pids) if process.state != "zombie"
    ]
    return sorted((process.id for process in living), key=lambda id: (id.start_time, id.pid))[:MAX_PROCESSES]


def _ranks_and_below(context: RuleContext, job: Job) -> dict[ProcessId, ProcessSample]:
    """The Python ranks of a launch and their descendants; none if it is no launch, or it serves requests.

    Ranks that a script forks or spawns have no tags, so siblings that each run several threads may be ranks.
    """
    programs, samples = context.grouping.programs, context.tree.processes
    pythons = [
        samples[pid] for pid in job.pids if programs[pid].python and programs[pid].role not in LAUNCHERS
    ]
    ranks = [p for p in pythons if context.processes[p.pid].rank is not None or rank_of(p)]
    if not ranks:
        parents = {process.pid for process in pythons}
        alike = [
            p
            for p in pythons
            if p.threads >= MIN_THREADS and p.ppid in parents and p.name != "pt_data_worker"
        ]
        siblings = Counter(process.ppid for process in alike)
        ranks = [process for process in alike if siblings[process.ppid] > 1]
    if not ranks or any(SERVER.search(programs[pid].title) for pid in job.pids):
        return {}
    tops = {process.pid for process in ranks}
    below = (
        p for rank in ranks if rank.ppid not in tops for p in (rank, *context.tree.descendants(rank.pid))
    )
    found = {process.id: process for process in below if process.state != "zombie"}
    return {} if any(process.written_bytes is None for process in found.values()) else found


def _has_progressed(context: RuleContext, silence: _Silence, now: dict[ProcessId, ProcessSample]) -> bool:
    if now.keys() != silence.marks.keys():
        return True
    for key, process in now.items():
        mark = silence.marks[key]
        # Stacks tell whether a Python that runs gets anywhere. Anything else that runs is taken to.
        ran = (
            not context.grouping.programs[process.pid].python
            and process.cpu_seconds - mark.cpu_seconds > CPU_SECONDS
        )
        if ran or has_moved_data(mark, process):
            return True
    return False
