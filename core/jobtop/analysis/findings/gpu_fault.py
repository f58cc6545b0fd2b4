"""Finds a GPU that has failed or is held back by heat or power, and the jobs that this hurts."""

from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from jobtop.analysis.findings.rule import Rule, RuleContext
from jobtop.analysis.oom_kills import RECENT_SECONDS
from jobtop.config.findings import FindingsConfig
from jobtop.snapshot import Finding, Gpu, Job
from jobtop.text import counted
from jobtop.units import format_duration

GAP_SECONDS = 10  # a GPU at its temperature limit goes in and out of throttling
LEFT_SECONDS = 15  # a job can die of a fault before the driver's next answer tells of it
SLOW_SHARE = 0.8  # of its top clock; a GPU that the driver trims by less is only warm

# NVIDIA's Kubernetes plugin takes these for an application's errors, after which the GPU is healthy.
APPLICATION_XIDS = frozenset({13, 31, 43, 45, 68, 109})
NOTICE_XIDS = frozenset({63, 92})  # memory that was replaced in time, and errors that were corrected
FALLEN_XID = 79
XIDS = {
    48: "an uncorrected ECC error",
    64: "bad memory could not be replaced",
    74: "an NVLink error",
    94: "an uncorrected ECC error that hit one application",
    95: "an uncorrected ECC error that hit every application",
    119: "its firmware does not answer",
    120: "an error in its firmware",
}
_REPAIR = "Drain the node, and reset the GPU or reboot. If it recurs, report it with nvidia-bug-report.sh."
_LOOK_UP = "Look it up in NVIDIA's list of Xid errors, which says whether the GPU needs a reset."
_SLOW = {
    "power-brake": ("the power brake", "Check the node's power supplies and the GPU's cables."),
    "hardware-thermal": ("heat", "Check the node's fans and its airflow."),
    "thermal": ("heat", "Check the node's fans and its airflow."),
    "hardware": ("heat or its power supply", "Check the node's fans and power supplies."),
}


class _Fault(NamedTuple):
    name: str  # the same for as long as the same thing is wrong
    what: str
    evidence: str
    remedy: str = _REPAIR
    lasts: bool = True  # it also hurts the jobs that come later


class GpuFault(Rule):
    kind = "gpu-fault"

    def __init__(self, config: FindingsConfig) -> None:
        super().__init__(config)
        self._slow: dict[int, tuple[float, float, str]] = {}  # by index: since when, the last time, and why
        self._users: dict[
            int, dict[str, tuple[float, Job, tuple[int, ...]]]
        ] = {}  # with when each was last there
        self._hurt: dict[str, dict[str, Job]] = {}  # by finding

    def check(self, context: RuleContext) -> Iterator[Finding]:
        before, self._hurt = self._hurt, {}
        for index, instances in groupby(context.gpus, key=lambda gpu: gpu.index):
            parts = list(instances)  # MIG instances share the faults of their card
            users = self._follow_users(context, index, parts)
            for fault in self._faults(parts, context.sample.clock):
                key = f"{self.kind}:GPU{index}:{fault.name}"
                hurt = (
                    {job.id: job for _, job, _ in users.values()} if fault.lasts or key not in before else {}
                )
                self._hurt[key] = hurt = hurt if fault.lasts else before.get(key, hurt)
                pids = [pid for _, job, held in users.values() if job.id in hurt for pid in held]
                if hurt or not context.sample.attached:
                    yield self._finding(context, key, f"GPU{index}", fault, list(hurt.values()), pids)

    def lacks_history(self, context: RuleContext) -> bool:
        return context.sample.gpus.pending or (
            bool(self._slow) and context.watched < self.config.throttled_after
        )

    def _follow_users(
        self, context: RuleContext, index: int, parts: list[Gpu]
    ) -> dict[str, tuple[float, Job, tuple[int, ...]]]:
        """The jobs on a GPU, with their pids there. A lost GPU lists none, so it keeps those that it had."""
        now, is_silent = context.sample.clock, any(gpu.fault for gpu in parts)
        users = {
            job.id: (now if is_silent and job.id in context.jobs else seen, job, pids if is_silent else ())
            for seen, job, pids in self._users.get(index, {}).values()
            if now - seen <= LEFT_SECONDS
        }
        for process in (context.processes[pid] for gpu in parts for pid in gpu.pids):
            if process.gpu_role != "graphics":
                earlier = users[process.job][2] if process.job in users else ()
                users[process.job] = now, context.jobs[process.job], (*{*earlier, process.pid},)
        self._users[index] = users
        return users

    def _faults(self, parts: list[Gpu], now: float) -> Iterator[_Fault]:
        gpu = parts[0]
        xids = {xid.code: xid.clock for part in parts for xid in part.xids or ()}
        if any(part.lost for part in parts):
            how = (
                "has fallen off the bus"
                if FALLEN_XID in xids
                else "has fallen off the bus, or cannot be reached"
            )
            yield _Fault(
                "lost", how, "The driver says that the GPU is lost.", "Drain the node and reboot it."
            )
            return
        if count := gpu.ecc_uncorrected:
            errors = counted(count, "uncorrected ECC error")
            evidence = "The count starts when the driver is loaded or the GPU is reset."
            yield _Fault("ecc", f"has had {errors}", evidence)
        for code, clock in xids.items():
            if code not in APPLICATION_XIDS | NOTICE_XIDS and now - clock < RECENT_SECONDS:
                meaning = "it fell off the bus" if code == FALLEN_XID else XIDS.get(code)
                evidence = f"That was {format_duration(now - clock)} ago. The kernel's log has the details."
                yield _Fault(
                    f"xid-{code}",
                    f"reported Xid {code}{f', {meaning}' if meaning else ''}",
                    evidence,
                    _REPAIR if meaning else _LOOK_UP,
                    lasts=False,
                )
        yield from self._slowdown(gpu, now)

    def _slowdown(self, gpu: Gpu, now: float) -> Iterator[_Fault]:
        since, last, reason = self._slow.pop(gpu.index, (now, -float("inf"), ""))
        is_trimmed = gpu.sm_clock and gpu.max_sm_clock and gpu.sm_clock > SLOW_SHARE * gpu.max_sm_clock
        reasons = [it for it in _SLOW if it in (gpu.throttled or ()) and not (it == "thermal" and is_trimmed)]
        if reasons:
            last, reason = now, reasons[0]
        if now - last > GAP_SECONDS:
            return
        self._slow[gpu.index] = since, last, reason
        if last - since >= self.config.throttled_after:
            cause, remedy = _SLOW[reason]
            figures = (
                [f"{gpu.sm_clock} of {gpu.max_sm_clock} MHz"] if gpu.sm_clock and gpu.max_sm_clock else []
            )
            figures += [f"{gpu.temperature} C"] if gpu.temperature is not None else []
            evidence = (
                f"It runs at {' and '.join(figures)}." if figures else f"The driver's reason is {reason}."
            )
            yield _Fault(
                "slow", f"has been throttled by {cause} for {format_duration(now - since)}", evidence, remedy
            )

    def _finding(
        self, context: RuleContext, key: str, label: str, fault: _Fault, jobs: list[Job], pids: list[int]
    ) -> Finding:
        names = [job.id if job.kind == "slurm" else job.name for job in jobs]
        hurts = f"; it affects {', '.join(names) if len(names) <= 2 else counted(len(names), 'job')}" * bool(
            jobs
        )
        listed = (
            f"{job.id} ({job.name}) of {job.user} {'runs' if job.id in context.jobs else 'ran'} on it."
            for job in jobs
        )
        return Finding(
            self.kind,
            tuple(sorted(pid for pid in pids if pid in context.processes)),
            f"{label} {fault.what}{hurts}",
            id=key,
            evidence=(fault.evidence, *listed),
            remedy=fault.remedy,
            job=jobs[0].id if len(jobs) == 1 and jobs[0].id in context.jobs else None,
        )
