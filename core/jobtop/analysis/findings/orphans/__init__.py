"""Finds processes that outlived their job. `kill --orphans` ends the proven and names the suspected."""

from collections.abc import Iterator

from jobtop.analysis.findings.orphans.clearml import EndedTasks
from jobtop.analysis.findings.orphans.common import GracePeriod, OrphanSet, with_descendants
from jobtop.analysis.findings.orphans.gpu import dead_memory, gpu_holders
from jobtop.analysis.findings.orphans.slurm import ended_slurm_jobs
from jobtop.analysis.findings.orphans.workers import abandoned_workers
from jobtop.analysis.findings.rule import Rule, RuleContext
from jobtop.config.findings import FindingsConfig
from jobtop.sample.process import ProcessSample
from jobtop.snapshot import Finding, held_by
from jobtop.text import counted
from jobtop.units import format_size

MAX_LISTED = 8


class Orphans(Rule):
    kind = "orphans"

    def __init__(self, config: FindingsConfig) -> None:
        super().__init__(config)
        self._tasks = EndedTasks()
        self._waiting = False

    def check(self, context: RuleContext) -> Iterator[Finding]:
        grace = GracePeriod(context, self.config.orphan_after)
        found = (
            *ended_slurm_jobs(context),
            *self._tasks.find(context, grace),
            *abandoned_workers(context, grace),
            *gpu_holders(context, grace),
        )
        self._waiting = grace.pending
        reported: set[int] = set()
        for orphans in sorted(found, key=lambda orphans: not orphans.proven):
            if members := with_descendants(context, orphans.roots, reported):
                yield self._finding(context, orphans, members)

    def lacks_history(self, context: RuleContext) -> bool:
        return self._waiting

    def _finding(self, context: RuleContext, orphans: OrphanSet, members: list[ProcessSample]) -> Finding:
        shown = [context.processes[member.pid] for member in members]
        memory = sum(map(held_by, shown))
        about = "up to " if len(shown) > 1 and any(process.pss is None for process in shown) else ""
        gpu_memory = sum(process.gpu_memory or 0 for process in shown)
        gpus = f", and {format_size(gpu_memory)} of GPU memory" if gpu_memory else ""
        evidence = list(orphans.evidence)
        holders = set(context.sample.traces.gpu_holders or ())
        if any(member.id in holders for member in members) and (dead := dead_memory(context)):
            ownerless = " and ".join(f"{format_size(size)} of {label}" for label, size in dead.items())
            evidence.append(
                f"Inherited /dev/nvidia* descriptors are open, and {ownerless} has no visible owner."
            )
            gpus = gpus or f", and probably {ownerless}"
        count = orphans.number or len(members)
        their, hold = ("its", "holds") if count == 1 else ("their", "hold")
        return Finding(
            self.kind,
            tuple(process.pid for process in shown),
            f"{counted(count, orphans.noun)} outlived {orphans.outlived or f'{their} job'} "
            f"and {hold} {about}{format_size(memory)}{gpus}{'' if orphans.proven else ' (suspected)'}",
            id=f"{self.kind}:{orphans.id}{'' if orphans.proven else ':suspected'}",
            evidence=tuple(evidence),
            remedy="Kill them: `jobtop kill --orphans`." if orphans.proven else _kill_by_pid_remedy(orphans),
            action="kill",
            job=shown[0].job,
            memory=memory,
            gpu_memory=gpu_memory or None,
            suspected=not orphans.proven,
            subjects=tuple(name + " (suspected)" * (not orphans.proven) for name in orphans.parents),
        )


def _kill_by_pid_remedy(orphans: OrphanSet) -> str:
    targets = " ".join(f"{root.pid}@{root.start_time}" for root in orphans.roots[:MAX_LISTED])
    more = ", and so on" if len(orphans.roots) > MAX_LISTED else ""
    return (
        f"If they are of no use, kill them: `jobtop kill {targets}`{more}. "
        "They are only suspected, so `--orphans` leaves them alone."
    )
