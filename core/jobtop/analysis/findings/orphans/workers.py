"""Workers and ranks whose parent is gone."""

from collections.abc import Iterator

from jobtop.analysis.findings.orphans.remains import Grace, Remains
from jobtop.analysis.jobs.broods import Stray
from jobtop.analysis.scene import Scene
from jobtop.sample import ProcessSample
from jobtop.units import format_duration

_WHY: dict[Stray, str] = {
    "worker": "A DataLoader, multiprocessing or loky worker serves only the process that started it.",
    "fork": "They are forks of a Python program that is gone, and never left its session as a daemon would.",
    "rank": "They are ranks, and their launcher is gone.",
}


def abandoned_workers(scene: Scene, grace: Grace) -> Iterator[Remains]:
    for brood in scene.grouping.broods.all.values():
        heads = [scene.tree.processes[pid] for pid in brood.heads]
        workers = [p for p in heads if brood.heads[p.pid] != "tracker" and grace.is_over(p)]
        if not workers:
            continue
        first, stray = workers[0], brood.heads[workers[0].pid]
        trackers = [process for process in heads if brood.heads[process.pid] == "tracker"]
        served = [leaf for worker in workers for leaf in _served_by(scene, worker)]
        noun = "DataLoader worker" if served[0].name == "pt_data_worker" else "worker"
        yield Remains(
            f"{brood.first.pid}@{brood.first.start_time}",
            workers + trackers,
            (_lost_parent(scene, first), _WHY[stray]),
            outlived=brood.script
            and (f"the launcher of {brood.script}" if stray == "rank" else brood.script),
            noun="rank" if stray == "rank" else noun,
            number=len(served),
        )


def _served_by(scene: Scene, worker: ProcessSample) -> list[ProcessSample]:
    """A fork server stands for its children."""
    serves = any("multiprocessing.forkserver" in argument for argument in worker.launch.command)
    children = scene.tree.children(worker.pid) if serves else []
    return [child for child in children if child.state != "zombie"] or [worker]


def _lost_parent(scene: Scene, worker: ProcessSample) -> str:
    if loss := scene.grouping.parentage.losses.get(worker.pid):
        ago = format_duration(scene.sample.clock - loss.clock)
        return f"The parent of {worker.pid}, {loss.parent.name} {loss.parent.pid}, ended {ago} ago."
    return f"{worker.name} {worker.pid} is now a child of pid {worker.ppid}, which did not start it."
