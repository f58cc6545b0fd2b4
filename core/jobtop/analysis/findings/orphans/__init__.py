"""Processes that outlived their job. `kill --orphans` ends the proven, and names the suspected."""

from collections.abc import Iterator

from jobtop.analysis.findings.orphans.clearml import EndedTasks
from jobtop.analysis.findings.orphans.common import Grace, OrphanSet, family
from jobtop.analysis.findings.orphans.gpu import dead_memory, gpu_holders
from jobtop.analysis.findings.orphans.slurm import ended_slurm_jobs
from jobtop.analysis.findings.orphans.workers import abandoned_workers
from jobtop.analysis.findings.rule import Rule, RuleContext
from jobtop.config.findings import FindingsConfig
from jobtop.sample import ProcessSample
from jobtop.snapshot import Finding
from jobtop.text import counted
from jobtop.units import format_size

MAX_COMMANDS = 4


class Orphans(Rule):
    kind = "orphans"

    def __init__(self, config: FindingsConfig) -> None:
        super().__init__(config)
        self._tasks = EndedTasks()
        self._waiting = False

    def check(self, context: RuleContext) -> Iterator[Finding]:
        grace = Grace(context, self.config.orphan_after)
        found = (
            *ended_slurm_jobs(context),
            *self._tasks.find(context, grace),
            *abandoned_workers(context, grace),
            *gpu_holders(context, grace),
        )
        self._waiting = grace.given
        reported: set[int] = set()
        for remains in sorted(found, key=lambda remains: not remains.proven):
            if members := family(context, remains.heads, reported):
                yield self._finding(context, remains, members)

    def lacks_history(self, context: RuleContext) -> bool:
        return self._waiting

    def _finding(self, context: RuleContext, remains: OrphanSet, members: list[ProcessSample]) -> Finding:
        shown = [context.processes[member.pid] for member in members]
        memory = sum(process.rss if process.pss is None else process.pss for process in shown)
        about = "up to " if len(shown) > 1 and any(process.pss is None for process in shown) else ""
        gpu_memory = sum(process.gpu_memory or 0 for process in shown)
        gpus = f", and {format_size(gpu_memory)} of GPU memory" if gpu_memory else ""
        evidence = list(remains.evidence)
        holders = set(context.sample.traces.gpu_holders or ())
        if any(member.id in holders for member in members) and (dead := dead_memory(context)):
            ownerless = " and ".join(f"{format_size(size)} of {label}" for label, size in dead.items())
            evidence.append(
                f"Inherited /dev/nvidia* descriptors are open, and {ownerless} has no visible owner."
            )
            gpus = gpus or f", and probably {ownerless}"
        count = remains.number or len(members)
        their, hold = ("its", "holds") if count == 1 else ("their", "hold")
        return Finding(
            self.kind,
            tuple(process.pid for process in shown),
            f"{counted(count, remains.noun)} outlived {remains.outlived or f'{their} job'} "
            f"and {hold} {about}{format_size(memory)}{gpus}{'' if remains.proven else ' (suspected)'}",
            id=f"{self.kind}:{remains.id}{'' if remains.proven else ':suspected'}",
            evidence=tuple(evidence),
            remedy="Kill them: `jobtop kill --orphans`." if remains.proven else _by_pid(remains),
            action="kill",
            job=shown[0].job,
            memory=memory,
            gpu_memory=gpu_memory or None,
            suspected=not remains.proven,
            subjects=tuple(name + " (suspected)" * (not remains.proven) for name in remains.parents),
        )


def _by_pid(remains: OrphanSet) -> str:
    commands = [f"`jobtop kill {head.pid}@{head.start_time}`" for head in remains.heads[:MAX_COMMANDS]]
    more = ", and so on" if len(remains.heads) > MAX_COMMANDS else ""
    return f"`--orphans` leaves them alone. If they are of no use: {', '.join(commands)}{more}."
