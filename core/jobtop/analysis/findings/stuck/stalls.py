"""Finds jobs that were busy, and now use no CPU, move no data and run nothing on a GPU.

One that waits for the outside world, as a server does, is healthy. One that holds a GPU while it only sleeps
or waits for a peer is suspected.
"""

import functools
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

from jobtop.analysis.findings.rule import Rule, RuleContext
from jobtop.analysis.findings.stuck.blocking import Blockage, WaitGraph, waits_by_pid
from jobtop.analysis.jobs.programs import OBSERVERS, SESSION_ROLES
from jobtop.analysis.jobs.ranks import with_rank
from jobtop.analysis.jobs.totals import format_held
from jobtop.config.findings import FindingsConfig
from jobtop.sample.process import ProcessSample
from jobtop.sample.waits import RestingThread, Wait
from jobtop.snapshot import Finding, Job, held_by
from jobtop.units import KIB, format_duration

# A job that hangs still ticks: heartbeats, polling workers and progress bars that redraw.
IDLE_SHARE = 0.01  # of one CPU
BYTES_PER_SECOND_OF_WORK = 100 * KIB  # which makes the same allowance 1 KiB a second
BUSY_SHARE = 0.1  # of one CPU, over its life until it stopped
BUSY_PART = 0.5  # of `stall_after`, in CPU time: a server that only loaded a model has used less
LOAD_PART = 3  # of `stall_after`, in CPU time: more than the load of even a large model takes
HEARTBEAT_PART = 0.1  # of a job's CPU time: threads that have used more are not just ticking
MAX_LISTED = 5

# The kinds of job that are meant to finish, unlike a service.
FINITE_KINDS = frozenset({"slurm", "pbs", "lsf", "pod", "container", "clearml", "launch", "run", "tree"})
# Names count only where the kernel does not tell: in a sandbox, or of a peer that may be a queue of tasks.
SERVER = re.compile(
    r"serv(e|ing)|daemon|u[nv]icorn|flask|streamlit|gradio|tensorboard|vllm|sglang|ollama|raylet|dask|celery|"
    r"^(n?vim?|emacs|code|node|h?top|btop|gdb|R)$"
)


@dataclass(slots=True)
class _Activity:
    """How much work a job has done, and when it last made progress."""

    progressed: float
    counted: float  # when `recent` was last brought up to date
    cpu_seconds: float = 0.0
    recent: float = 0.0  # seconds of work beyond the allowance


class Stalls(Rule):
    kind = "stuck"

    def __init__(self, config: FindingsConfig) -> None:
        super().__init__(config)
        self._activities: dict[str, _Activity] = {}
        self._busy: dict[str, _Activity] = {}
        self._looked_back = False
        self._began: float | None = None
        self._waits: tuple[Wait, ...] | None = None
        self._waits_by_pid: dict[int, list[Wait]] = {}
        self._blockages: dict[str, tuple[tuple[int, ...], Blockage | None]] = {}  # with the job's pids

    def check(self, context: RuleContext) -> Iterator[Finding]:
        now = context.sample.clock
        self._began = self._began or now
        if context.change.ended:
            for job in self._activities.keys() - context.jobs.keys():
                del self._activities[job]
                self._busy.pop(job, None)
                self._blockages.pop(job, None)
        for process in context.sample.changed:
            self._count(context, process, context.change.before[process.pid])
        if context.sample.traces.resting and not self._looked_back:
            self._looked_back = True
            self._look_back(context, context.sample.traces.resting)
        if not self._busy:
            return
        for job, works in context.jobs_on_gpus().items():
            if job in self._busy and any(works.values()):
                self._busy[job].progressed = now
        for job, activity in self._busy.items():
            if (
                now - activity.progressed >= self.config.stall_after
                and context.watched
                and job in context.jobs
            ):
                if not _should_be_busy(context, context.jobs[job], activity):
                    activity.progressed = now
                elif blockage := self._blockage(context, context.jobs[job]):
                    yield self._finding(context, context.jobs[job], activity, blockage)

    def _blockage(self, context: RuleContext, job: Job) -> Blockage | None:
        waits = context.sample.traces.waits
        if waits is not self._waits:
            self._waits, self._blockages = waits, {}
            self._waits_by_pid = waits_by_pid(context, waits or ())
        if job.id not in self._blockages or self._blockages[job.id][0] != job.pids:
            works, load_seconds = functools.partial(self._works, context), LOAD_PART * self.config.stall_after
            graph = WaitGraph(context, job, self._waits_by_pid, works, load_seconds)
            blockage = (
                Blockage({}, "What it waits on was not recorded.") if waits is None else graph.blockage()
            )
            known = (wait.on != "unknown" for pid in job.pids for wait in self._waits_by_pid.get(pid, ()))
            titles = (context.grouping.programs[pid].title for pid in job.pids)
            if any(map(SERVER.search, titles)):
                blockage = blockage if any(known) else None
            elif not blockage and job.gpu_memory:
                blockage = graph.pause()
            self._blockages[job.id] = job.pids, blockage
        return self._blockages[job.id][1]

    def _works(self, context: RuleContext, pid: int) -> bool:
        activity = self._activities.get(context.grouping.job_of.get(pid, ""))
        return bool(activity and context.sample.clock - activity.progressed < self.config.stall_after)

    def _look_back(self, context: RuleContext, resting: Iterable[RestingThread]) -> None:
        """Date the stalls that began before jobtop did."""
        by_job: dict[str, list[RestingThread]] = {}
        for thread in resting:
            process = context.tree.processes.get(thread.process.pid)
            if process and process.id == thread.process:
                by_job.setdefault(context.grouping.job_of[process.pid], []).append(thread)
        for job in by_job.keys() & self._busy.keys() & context.jobs.keys():
            activity = self._busy[job]
            members = [context.tree.processes[pid] for pid in context.jobs[job].pids]
            since = resting_since(context.sample.clock, members, by_job[job], self.config.stall_after)
            if since and activity.progressed == self._began and since < activity.progressed:
                activity.progressed = since

    def _count(self, context: RuleContext, process: ProcessSample, before: ProcessSample | None) -> None:
        now, job = context.sample.clock, context.grouping.job_of[process.pid]
        if context.grouping.programs[process.pid].title in OBSERVERS:
            return  # another client's `--slurm-job`, or `jobtop run`, puts one inside a Slurm job
        if not (activity := self._activities.get(job)):
            activity = self._activities[job] = _Activity(now, now)
        cpu = process.cpu_seconds - (before.cpu_seconds if before else 0)
        activity.cpu_seconds += cpu
        if activity.cpu_seconds >= BUSY_PART * self.config.stall_after:
            self._busy[job] = activity
        if not before:
            activity.progressed = now
            return
        work = cpu + max(0, _io_bytes(process) - _io_bytes(before)) / BYTES_PER_SECOND_OF_WORK
        activity.recent = max(0, activity.recent - IDLE_SHARE * (now - activity.counted)) + work
        activity.counted = now
        if activity.recent > min(1, IDLE_SHARE * self.config.stall_after):
            activity.progressed, activity.recent = now, 0

    def _finding(self, context: RuleContext, job: Job, activity: _Activity, blockage: Blockage) -> Finding:
        still = format_duration(context.sample.clock - activity.progressed)
        how = f"For {still} it has stayed under 1% of a CPU and 1K a second of I/O, and used no GPU."
        if self._began and activity.progressed < self._began:
            how = f"The kernel last ran the threads that did that work at least {still} ago."
        evidence = [f"It has used {format_duration(activity.cpu_seconds)} of CPU.", how]
        for pid, awaited in list(blockage.blocked.items())[:MAX_LISTED]:
            who = with_rank(f"{context.grouping.programs[pid].title} {pid}", context.processes[pid].rank)
            evidence.append(f"{who} waits for {awaited}.")
        if blockage.doubt:
            evidence.append(blockage.doubt)
        return Finding(
            self.kind,
            job.pids,
            f"{job.name} was busy, and has made no progress for {still}; it holds {format_held(job)}"
            + (" (suspected)" if blockage.doubt else ""),
            id=f"{self.kind}:stall:{job.id}",
            evidence=tuple(evidence),
            remedy="The details show where it waits."
            + ("" if blockage.doubt else " If what it waits for will never come, kill it."),
            action=None if blockage.doubt else "kill",
            job=job.id,
            memory=held_by(job),
            gpu_memory=job.gpu_memory or None,
            suspected=bool(blockage.doubt),
        )


def _io_bytes(process: ProcessSample) -> int:
    return (process.read_bytes or 0) + (process.written_bytes or 0)


def resting_since(
    now: float, members: Collection[ProcessSample], threads: list[RestingThread], least: float
) -> float | None:
    """The time since which only heartbeat threads have run, or None if that is under `least` seconds ago.

    Work that no resting thread accounts for, such as that of a thread that has ended, may have been done just
    now.
    """
    total = sum(process.cpu_seconds for process in members)
    read, youngest = {thread.process for thread in threads}, max(process.start_time for process in members)
    cpu = max(0, total - sum(thread.cpu_seconds for thread in threads))
    moved = sum(_io_bytes(process) for process in members if process.id not in read)
    for thread in sorted(threads, key=lambda thread: -thread.last_ran):
        rested = now - max(thread.last_ran, youngest)
        if cpu > HEARTBEAT_PART * total:
            break
        if rested >= least and cpu + moved / BYTES_PER_SECOND_OF_WORK <= IDLE_SHARE * rested:
            return now - rested
        cpu, moved = cpu + thread.cpu_seconds, moved + thread.moved_bytes
    return None


def _should_be_busy(context: RuleContext, job: Job, activity: _Activity) -> bool:
    """Whether the job is expected to work.

    A notebook and a suspended job are idle on purpose.

    Progress that jobtop could not have seen, such as another user's I/O, is taken to have happened.
    """
    if job.kind not in FINITE_KINDS or activity.cpu_seconds < BUSY_SHARE * (
        activity.progressed - job.start_time
    ):
        return False
    if job.gpu_memory is None and any(gpu.utilization != 0 for gpu in context.gpus):
        return False  # that work may be its own
    for pid in job.pids:
        program = context.grouping.programs[pid]
        if program.prompt or program.role in SESSION_ROLES - {"supervisor"}:
            return False
        process = context.tree.processes[pid]
        if process.state == "stopped" or (process.read_bytes is None and process.state != "zombie"):
            return False
    return any(context.grouping.programs[pid].role not in SESSION_ROLES for pid in job.pids)
