"""Children that have ended and that their parent does not reap."""

import os
from collections.abc import Iterator

from jobtop.analysis.scene import Rule, Scene
from jobtop.config.findings import FindingsConfig
from jobtop.sample import ProcessSample
from jobtop.snapshot import Finding
from jobtop.text import counted, signal_name
from jobtop.units import format_duration

MOST_LISTED = 5


class Zombies(Rule):
    kind = "zombies"

    def __init__(self, config: FindingsConfig) -> None:
        super().__init__(config)
        self._since: dict[int, float] = {}
        self._found_dead: set[int] = set()  # in the first sample, so there is no telling for how long

    def check(self, scene: Scene) -> Iterator[Finding]:
        now = scene.sample.clock
        for pid in scene.change.ended:
            self._since.pop(pid, None)
            self._found_dead.discard(pid)
        for process in scene.sample.changed:
            if process.state == "zombie":
                self._since.setdefault(process.pid, now)
            else:  # its main thread had ended, and another has called exec
                self._since.pop(process.pid, None)
        if not scene.watched:
            self._found_dead = set(self._since)
            return
        by_parent: dict[int, list[ProcessSample]] = {}
        for pid, since in self._since.items():
            if pid in self._found_dead or now - since >= self.config.zombie_after:
                zombie = scene.tree.processes[pid]
                by_parent.setdefault(zombie.ppid, []).append(zombie)
        for zombies in by_parent.values():
            yield self._finding(scene, zombies)

    def lacks_history(self, scene: Scene) -> bool:
        return not scene.watched

    def _finding(self, scene: Scene, zombies: list[ProcessSample]) -> Finding:
        first = zombies[0]
        parent = scene.tree.parent(first)
        who = f"{scene.grouping.programs[parent.pid].title} {parent.pid}" if parent else f"pid {first.ppid}"
        waited = format_duration(scene.sample.clock - self._since[first.pid])
        evidence = [f"{zombie.name} {zombie.pid} {how_it_ended(zombie)}." for zombie in zombies[:MOST_LISTED]]
        evidence.append(f"Unreaped for at least {waited}. A zombie holds a pid, and no memory.")
        if first.ppid == 1:
            remedy = "Pid 1 adopts orphans and must reap them. Start the container with an init (--init)."
        elif parent and parent.state == "stopped":
            remedy = f"{who} is stopped, and cannot reap until it is continued or killed."
        else:
            remedy = f"A zombie cannot be killed. Make {who} wait for its children, or kill it."
        return Finding(
            self.kind,
            tuple(zombie.pid for zombie in zombies),
            f"{who} has not reaped {counted(len(zombies), 'zombie')}",
            id=f"{self.kind}:{first.ppid}@{parent.start_time if parent else ''}",
            evidence=tuple(evidence),
            remedy=remedy,
            action="kill" if parent and parent.pid != 1 else None,
            job=scene.grouping.job_of[(parent or first).pid],
        )


def how_it_ended(zombie: ProcessSample) -> str:
    status = zombie.wait_status
    if status is None:
        return "has ended"
    if os.WIFSIGNALED(status):
        return f"was ended by {signal_name(os.WTERMSIG(status))}"
    return f"exited with status {os.WEXITSTATUS(status)}"
