"""Workers and ranks whose parent is gone."""

from collections.abc import Iterator

from jobtop.analysis.findings.orphans.common import Grace, Remains
from jobtop.analysis.findings.rule import Scene
from jobtop.analysis.jobs.orphan_verdicts import is_fork_server
from jobtop.sample import ProcessSample
from jobtop.units import format_duration


def abandoned_workers(scene: Scene, grace: Grace) -> Iterator[Remains]:
    for brood in scene.grouping.broods.all.values():
        trackers = {pid for pid, stray in brood.heads.items() if stray == "tracker"}
        for proven, heads, reasons in grace.sorted_out(brood.verdicts, helpers=trackers):
            workers = [process for process in heads if process.pid not in trackers]
            is_rank = brood.heads[workers[0].pid] == "rank"
            served = [leaf for worker in workers for leaf in _served_by(scene, worker)]
            noun = "DataLoader worker" if served[0].name == "pt_data_worker" else "worker"
            name = f"{brood.first.pid}@{brood.first.start_time}"
            losses = (scene.grouping.parentage.losses.get(worker.pid) for worker in workers)
            parents = {f"{loss.parent.name} {loss.parent.pid}" if loss else name for loss in losses}
            yield Remains(
                name,
                heads,
                (_lost_parent(scene, workers[0]), *reasons),
                outlived=brood.script and (f"the launcher of {brood.script}" if is_rank else brood.script),
                noun="rank" if is_rank else noun,
                number=len(served),
                proven=proven,
                parents=sorted(parents),
            )


def _served_by(scene: Scene, worker: ProcessSample) -> list[ProcessSample]:
    """A fork server stands for its children."""
    children = scene.tree.children(worker.pid) if is_fork_server(worker) else []
    return [child for child in children if child.state != "zombie"] or [worker]


def _lost_parent(scene: Scene, worker: ProcessSample) -> str:
    if loss := scene.grouping.parentage.losses.get(worker.pid):
        ago = format_duration(scene.sample.clock - loss.clock)
        return f"The parent of {worker.pid}, {loss.parent.name} {loss.parent.pid}, ended {ago} ago."
    return f"{worker.name} {worker.pid} is now a child of pid {worker.ppid}, which did not start it."
