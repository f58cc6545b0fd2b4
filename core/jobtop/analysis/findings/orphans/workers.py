"""Finds workers and ranks whose parent is gone."""

from collections.abc import Iterator

from jobtop.analysis.findings.orphans.common import GracePeriod, OrphanSet
from jobtop.analysis.findings.rule import RuleContext
from jobtop.analysis.jobs.orphan_verdicts import is_fork_server
from jobtop.sample.process import ProcessSample
from jobtop.units import format_duration


def abandoned_workers(context: RuleContext, grace: GracePeriod) -> Iterator[OrphanSet]:
    for orphan_group in context.grouping.orphan_groups.all.values():
        trackers = {pid for pid, kind in orphan_group.roots.items() if kind == "tracker"}
        for proven, roots, reasons in grace.overdue(orphan_group.verdicts, helpers=trackers):
            workers = [process for process in roots if process.pid not in trackers]
            is_rank = orphan_group.roots[workers[0].pid] == "rank"
            served = [leaf for worker in workers for leaf in _served_by(context, worker)]
            noun = "DataLoader worker" if served[0].name == "pt_data_worker" else "worker"
            name = f"{orphan_group.first.pid}@{orphan_group.first.start_time}"
            parent_deaths = (context.grouping.reparenting.parent_deaths.get(worker.pid) for worker in workers)
            parents = {
                f"{death.parent.name} {death.parent.pid}" if death else name for death in parent_deaths
            }
            yield OrphanSet(
                name,
                roots,
                (_lost_parent(context, workers[0]), *reasons),
                outlived=orphan_group.script
                and (f"the launcher of {orphan_group.script}" if is_rank else orphan_group.script),
                noun="rank" if is_rank else noun,
                number=len(served),
                proven=proven,
                parents=sorted(parents),
            )


def _served_by(context: RuleContext, worker: ProcessSample) -> list[ProcessSample]:
    """The living children of a fork server, which it stands for, or else the worker itself."""
    children = context.tree.children(worker.pid) if is_fork_server(worker) else []
    return [child for child in children if child.state != "zombie"] or [worker]


def _lost_parent(context: RuleContext, worker: ProcessSample) -> str:
    if death := context.grouping.reparenting.parent_deaths.get(worker.pid):
        ago = format_duration(context.sample.clock - death.clock)
        return f"The parent of {worker.pid}, {death.parent.name} {death.parent.pid}, ended {ago} ago."
    return f"{worker.name} {worker.pid} is now a child of pid {worker.ppid}, which did not start it."
