"""Finds, from the driver's figures alone, ranks whose GPUs spin in a collective that does not complete."""

from collections.abc import Container, Iterator
from typing import NamedTuple

from jobtop.analysis.findings.rule import Rule, RuleContext
from jobtop.analysis.findings.stuck.stalls import FINITE_KINDS, SERVER
from jobtop.analysis.jobs.programs import OBSERVERS
from jobtop.analysis.jobs.ranks import listed_ranks
from jobtop.config.findings import FindingsConfig
from jobtop.sample.gpu import GpuSample
from jobtop.sample.process import ProcessSample
from jobtop.snapshot import Finding, Job, Process, held_by
from jobtop.units import KIB, MIB, format_duration

# A GPU that spins in a collective shows full use, and draws little more than when it is idle.
SPIN_PERCENT, SPIN_POWER = 90, 0.3
READ_BYTES, GROWN_BYTES = 100 * KIB, 16 * MIB  # each of these is progress
MAY_SPIN = "Ranks spin like this when a collective never completes."


class Spin(NamedTuple):
    """A job whose every GPU spins or is idle."""

    spinning: list[Process]
    odd: list[Process]  # the ranks that the others seem to wait for
    power: float  # the highest share of a power limit

    @property
    def odd_clause(self) -> str:
        stopped = all(process.state == "stopped" for process in self.odd)
        one, several = ("is stopped", "are stopped") if stopped else ("runs no kernel", "run no kernel")
        return f"{_named(self.odd)} {several if self.odd[1:] else one}" if self.odd else ""

    @property
    def evidence(self) -> str:
        return f"Its GPUs are in full use, but draw at most {self.power:.0%} of their power limit."


class _Watch(NamedTuple):
    since: float
    marks: dict[int, ProcessSample]
    memory: int | None


class Spins(Rule):
    kind = "stuck"

    def __init__(self, config: FindingsConfig, judged: Container[str]) -> None:
        """`judged` are the jobs whose stacks can be read, which tell more."""
        super().__init__(config)
        self._judged = judged
        self._watches: dict[str, _Watch] = {}

    def check(self, context: RuleContext) -> Iterator[Finding]:
        now, before, self._watches = context.sample.clock, self._watches, {}
        pids = (
            use.pid or 0 for gpu in context.sample.gpus.gpus if _spins(gpu) for use in gpu.processes or ()
        )
        for job in map(
            context.jobs.__getitem__,
            sorted({context.processes[p].job for p in pids if p in context.processes}),
        ):
            spin = spin_of(context, job)
            if not spin or not _is_launch(context, job, spin):
                continue
            programs = context.grouping.programs
            marks = {
                pid: context.tree.processes[pid] for pid in job.pids if programs[pid].title not in OBSERVERS
            }
            watch = before.get(job.id)
            if not watch or watch.memory != job.gpu_memory or _has_progressed(context, watch, marks, spin):
                watch = _Watch(now, marks, job.gpu_memory)
            self._watches[job.id] = watch
            if now - watch.since >= self.config.stall_after and job.id not in self._judged:
                yield self._finding(job, spin, format_duration(now - watch.since))

    def _finding(self, job: Job, spin: Spin, still: str) -> Finding:
        spinning = (
            f"{_named(spin.spinning)} {'spin on their GPUs' if spin.spinning[1:] else 'spins on its GPU'}"
        )
        clauses = "; ".join(filter(None, (spin.odd_clause, spinning)))
        return Finding(
            self.kind,
            job.pids,
            f"{job.name} has made no progress for {still}: {clauses} (suspected)",
            id=f"{self.kind}:stall:{job.id}",
            evidence=(spin.evidence, MAY_SPIN, "Its stacks could not be read."),
            remedy=f"Look at the log of {_named(spin.odd) if spin.odd else 'every rank'}.",
            job=job.id,
            memory=held_by(job),
            gpu_memory=job.gpu_memory or None,
            suspected=True,
        )


def spin_of(context: RuleContext, job: Job) -> Spin | None:
    """None unless some of the job's GPUs spin and none does work."""
    pids = set(job.pids)
    uses = [
        (use, gpu)
        for gpu in context.sample.gpus.gpus
        for use in gpu.processes or ()
        if use.pid in pids and use.role != "graphics"
    ]
    # Ranks open small contexts on each other's GPUs, so a rank's own is where it holds most.
    own = {use.pid or 0: (use, gpu) for use, gpu in sorted(uses, key=lambda pair: pair[0].memory or 0)}
    active = {
        pid: gpu
        for pid, (use, gpu) in own.items()
        if gpu.utilization != 0 and not (use.utilization == 0 and use.role == "compute")
    }
    if not active or not all(map(_spins, active.values())):
        return None
    members = [context.processes[pid] for pid in job.pids]
    spinning = [process for process in members if process.pid in active and process.state != "stopped"]
    waiting = {process.rank for process in spinning}
    rest = [
        p
        for p in members
        if p not in spinning and (p.pid in own if p.rank is None else p.rank not in waiting)
    ]
    odd = {
        (p.rank, p.pid if p.rank is None else 0): p for p in reversed(rest)
    }  # workers share their rank's number
    power = max((gpu.power or 0) / (gpu.power_limit or 1) for gpu in active.values())
    return Spin(spinning, list(odd.values())[::-1], power) if spinning else None


def _spins(gpu: GpuSample) -> bool:
    if gpu.power is None or not gpu.power_limit or {"hardware", "thermal"} & {*(gpu.throttled or ())}:
        return False
    return (gpu.utilization or 0) >= SPIN_PERCENT and gpu.power <= SPIN_POWER * gpu.power_limit


def _is_launch(context: RuleContext, job: Job, spin: Spin) -> bool:
    has_peers = len(spin.spinning) + len(spin.odd) > 1 or spin.spinning[0].rank is not None
    serves = any(SERVER.search(context.grouping.programs[pid].title) for pid in job.pids)
    return job.kind in FINITE_KINDS and has_peers and not serves


def _has_progressed(context: RuleContext, watch: _Watch, now: dict[int, ProcessSample], spin: Spin) -> bool:
    if now.keys() != watch.marks.keys():
        return True
    ranks = {process.pid for process in (*spin.spinning, *spin.odd)}
    # Where writes are hidden, small kernels that do work still give themselves away by using memory.
    if any(now[pid].written_bytes is None for pid in ranks) and any(
        gpu.memory_utilization for gpu in context.gpus if not ranks.isdisjoint(gpu.pids)
    ):
        return True
    working = (pid for pid in now if pid in ranks or context.processes[pid].rank is not None)
    return any(has_moved_data(watch.marks[pid], now[pid]) for pid in working)


def has_moved_data(before: ProcessSample, now: ProcessSample) -> bool:
    has_read = (now.read_bytes or 0) - (before.read_bytes or 0) > READ_BYTES
    return has_read or now.written_bytes != before.written_bytes or now.rss - before.rss > GROWN_BYTES


def _named(processes: list[Process]) -> str:
    ranks = [process.rank for process in processes if process.rank is not None]
    if len(ranks) == len(processes):
        return listed_ranks(ranks)
    return f"pid{'s' * (len(processes) > 1)} {', '.join(str(process.pid) for process in processes)}"
