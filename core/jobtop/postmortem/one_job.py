"""Takes one job out of a node's recording, as if a recorder had been attached to it."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from msgspec.structs import replace

from jobtop.analysis.analyser import Analyser
from jobtop.analysis.jobs.programs import program_of
from jobtop.cgroup_paths import lineage
from jobtop.config import Config
from jobtop.errors import BadInputError
from jobtop.postmortem.load import EFFORT, examine, stop_of
from jobtop.postmortem.report import PostMortem
from jobtop.postmortem.tracker import JobTracker
from jobtop.recording.codec import Processes
from jobtop.recording.format import LEVELS
from jobtop.recording.reader import Part, Recording
from jobtop.sample.gpu import GpuNeighbour
from jobtop.sample.probes import Traces
from jobtop.sample.process import ProcessId, ProcessSample
from jobtop.sample.tick import Exit, Sample
from jobtop.snapshot import Job, Snapshot
from jobtop.sources.attached.own_job import OwnJob

FULL_EFFORT = 1 << 40  # reads every stretch of time at the finest level that is left of it

_Tick = tuple[Sample, Snapshot, Mapping[int, ProcessSample]]


@dataclass
class _Run:
    """A job's latest run in a recording. A unit or a pod can run many times under one id."""

    part: Part
    job: Job  # at its peak, where its name is best known
    first: float  # the clocks of the first sample that has it, and of the last
    last: float
    gone: float | None = None  # of the sample after that


def examine_job(
    recording: Recording, parts: list[Part], config: Config, find: Callable[[Snapshot], Job]
) -> PostMortem:
    """The post-mortem of the job that `find` picks from a snapshot that lists every job on record."""
    try:
        run = _find(recording, parts, config, find, EFFORT)
    except BadInputError:  # thinned samples leave out small jobs that came and went
        run = _find(recording, parts, config, find, FULL_EFFORT)
    if run.part.origin.attach:  # it is one job's already, and has its exit status
        return examine(recording, run.part, config)
    # Samples are finer near the moment that is approached, and so each pass dates the end more closely.
    for _ in range(LEVELS):
        if run.gone is None or run.gone - run.last <= 2 * run.part.origin.interval:
            break
        runs: dict[str, _Run] = {}
        _note_runs(runs, run.part, _replay(recording, run.part, config, run.gone, EFFORT))
        finer = runs.get(run.job.id)
        if not finer or finer.gone is None or finer.gone - finer.last >= run.gone - run.last:
            break
        run = finer
    tracker = _track(recording, run, config, EFFORT) or _track(recording, run, config, FULL_EFFORT)
    if not tracker:
        raise BadInputError(f"{recording.path} holds no samples of {run.job.id}")
    names = {run.job.id, *run.job.aliases}
    notes = [
        note
        for note in recording.notes(run.part)
        if note.finding and note.finding.job in names and note.clock >= tracker.first.clock
    ]
    return PostMortem(tracker, notes, stop_of(recording, run.part), run.job)


def _find(
    recording: Recording, parts: list[Part], config: Config, find: Callable[[Snapshot], Job], effort: int
) -> _Run:
    runs: dict[str, _Run] = {}
    last = None
    for part in parts:
        last = _note_runs(runs, part, _replay(recording, part, config, part.end, effort)) or last
    if not last:
        raise BadInputError(f"{recording.path} holds no samples")
    largest_first = sorted((run.job for run in runs.values()), key=lambda job: -job.memory)
    job = find(replace(last, jobs=tuple(largest_first)))
    return runs[job.id]


def _note_runs(runs: dict[str, _Run], part: Part, ticks: Iterator[_Tick]) -> Snapshot | None:
    """Add the runs in these ticks, and return the last snapshot."""
    alive: set[str] = set()
    snapshot = None
    for sample, snapshot, _ in ticks:
        before, alive = alive, {job.id for job in snapshot.jobs}
        for name in before - alive:
            runs[name].gone = sample.clock
        for job in snapshot.jobs:
            if job.id not in before:
                runs[job.id] = _Run(part, job, sample.clock, sample.clock)
            run = runs[job.id]
            run.last, run.job = sample.clock, job if job.memory >= run.job.memory else run.job
            for alias in job.aliases:  # the id that it had until its scheduler's was known
                if alias not in alive:
                    runs.pop(alias, None)
    return snapshot


def _replay(recording: Recording, part: Part, config: Config, until: float, effort: int) -> Iterator[_Tick]:
    analyser, processes = Analyser(config, part.origin.limit), Processes()
    for sample in recording.samples(part, recording.approach(part, until, effort), processes):
        yield sample, analyser.analyse(sample), processes.by_pid


def _track(recording: Recording, run: _Run, config: Config, effort: int) -> JobTracker | None:
    tracker, narrowing, analyser = None, None, Analyser(config)
    for sample, snapshot, processes in _replay(recording, run.part, config, run.gone or run.part.end, effort):
        job = next((job for job in snapshot.jobs if run.job.id in {job.id, *job.aliases}), None)
        if job and (not narrowing or narrowing.has_ended):
            tracker, analyser = None, Analyser(config)
            narrowing = _Narrowing(_first_process([processes[pid] for pid in job.pids]))
        if narrowing and not narrowing.has_ended:
            own = narrowing.of(sample, processes, job)
            if tracker:
                tracker.add(own, analyser.analyse(own))
            else:
                tracker = JobTracker(own, analyser.analyse(own))
    return tracker


def _first_process(members: list[ProcessSample]) -> ProcessId:
    """The oldest that does the job's work, or else the oldest."""
    return min(members, key=lambda p: (not _works(p), p.start_time, p.pid)).id


def _works(process: ProcessSample) -> bool:
    program = program_of(process)
    return program.role not in {"wrapper", "supervisor"} and not program.shell


def _gpu_neighbours(
    sample: Sample, members: Mapping[int, ProcessSample], others: Mapping[int, ProcessSample]
) -> Iterator[GpuNeighbour]:
    """Who else holds GPU memory. The report may go to the job's user, so it names no other user's."""
    users = {process.uid for process in members.values()}
    for gpu in sample.gpus.gpus:
        for use in gpu.processes or ():
            if use.memory and (other := others.get(use.pid or 0)):
                known = (other.pid, other.name) if users == {other.uid} else (None, None)
                yield GpuNeighbour(gpu.uuid, use.memory, *known)


class _Narrowing:
    """Turns the node's samples into those of one job, which ends with its last process."""

    def __init__(self, root: ProcessId) -> None:
        self.has_ended = False
        self._root = root
        self._members = Processes()
        self._own_job = OwnJob()
        self._cgroups: set[str] = set()

    def of(self, sample: Sample, processes: Mapping[int, ProcessSample], job: Job | None) -> Sample:
        members = {pid: processes[pid] for pid in job.pids} if job else {}
        self._cgroups |= {
            path for p in members.values() if p.launch.cgroup for path in lineage(p.launch.cgroup)
        }
        others = {pid: process for pid, process in processes.items() if pid not in members}
        self.has_ended = not job
        own = replace(
            sample,
            changed=tuple(members.values()),
            cgroups=tuple(cgroup for cgroup in sample.cgroups if cgroup.path in self._cgroups),
            outside_cgroups=frozenset(
                p.launch.cgroup
                for p in others.values()
                if p.launch.cgroup and program_of(p).role != "shared"  # as slurmstepd is
            ),
            attached=self._root,
            complete=False,
            exit=Exit(self._root) if self.has_ended else None,
            peak=None,
            traces=Traces(
                slurm_jobs=sample.traces.slurm_jobs,
                gpu_neighbours=tuple(_gpu_neighbours(sample, members, others)),
            ),
            metadata=(),
        )
        return self._own_job.only(self._members.follow(self._members.step_to(own)), others)
