"""Large files in /dev/shm that no visible process holds. They take RAM until someone deletes them."""

from collections.abc import Iterator

from jobtop.analysis.scene import Rule, Scene
from jobtop.sample import ShmFile
from jobtop.snapshot import Finding
from jobtop.text import counted
from jobtop.units import format_duration, format_size

MOST_LISTED = 10


class ShmLeftovers(Rule):
    kind = "shm-leftovers"

    def check(self, scene: Scene) -> Iterator[Finding]:
        by_owner: dict[int, list[ShmFile]] = {}
        for file in scene.sample.traces.shm_files or ():
            if file.held is False and scene.sample.time - file.modified >= self.config.orphan_after:
                by_owner.setdefault(file.uid, []).append(file)
        for uid, files in by_owner.items():
            if (size := sum(file.size for file in files)) >= self.config.shm_size:
                yield self._finding(scene, uid, files, size)

    def _finding(self, scene: Scene, uid: int, files: list[ShmFile], size: int) -> Finding:
        now, whose = scene.sample.time, f"{counted(len(files), 'file')} of uid {uid}"
        evidence = [
            f"{file.path}: {format_size(file.size)}, written {format_duration(now - file.modified)} ago."
            for file in sorted(files, key=lambda file: -file.size)[:MOST_LISTED]
        ]
        if not scene.sample.complete:
            evidence.append("A process outside this container, or hidden from this user, may still use them.")
        return Finding(
            self.kind,
            (),
            f"No visible process holds {format_size(size)} in /dev/shm: {whose}",
            id=f"{self.kind}:{uid}",
            evidence=tuple(evidence),
            remedy="Delete them, unless they are a data set that a job opens only as it reads.",
            memory=size,
        )
