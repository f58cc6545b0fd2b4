"""Names each job after the program that it runs now, and finds its folder."""

import posixpath
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from jobtop.analysis.jobs.aliases import without_manager
from jobtop.analysis.jobs.env_tags import NAME_TAGS, tag
from jobtop.analysis.jobs.group import Group
from jobtop.analysis.jobs.programs import Program, script_of
from jobtop.analysis.jobs.scripts import name_of, with_options
from jobtop.analysis.tree import ProcessTree
from jobtop.sample.process import ProcessSample

_UNNAMED = frozenset(
    {"wrap", "STDIN", "sbatch", "interactive", "bash", "sh", "python", "python3", "torchrun"}
)
_PRIORITY = {"work": 2, "torchrun": 1}  # how well a program of each role names its job
PIPELINE_SECONDS = 0.5  # the commands of one pipeline start within this of each other


class Naming(NamedTuple):
    """A job's name, and the member that gave it."""

    name: str
    process: ProcessSample
    priority: int
    script_folder: str | None
    launcher: ProcessSample  # the oldest member that does work, which may be `process` itself


class Names:
    """Keeps the name and the folder of each job up to date."""

    def __init__(
        self, tree: ProcessTree, programs: Mapping[int, Program], groups: Mapping[str, Group]
    ) -> None:
        self._tree, self._programs, self._groups = tree, programs, groups
        self._namings: dict[str, Naming] = {}
        self._namesakes: dict[str, set[str]] = defaultdict(set)

    def forget(self, job: str) -> None:
        if naming := self._namings.pop(job, None):
            self._namesakes[naming.name].discard(job)
            if not self._namesakes[naming.name]:
                del self._namesakes[naming.name]

    def update(self, jobs: Iterable[str], altered: Mapping[str, list[ProcessSample]]) -> set[str]:
        """Revisit some jobs, given their new or altered members. Returns those with a new name or folder."""
        changed, names = set(), set()
        for group in filter(None, map(self._groups.get, jobs)):
            if group.kind == "system":
                group.name = group.key.name
            elif self._keeps_name(group, altered.get(group.id, [])):
                continue
            elif (naming := self._naming(group)) != self._namings.get(group.id):
                self.forget(group.id)
                self._namings[group.id] = naming
                self._namesakes[naming.name].add(group.id)
                names.add(naming.name)
                if group.name != naming.name:
                    group.name = naming.name
                    changed.add(group.id)
        for name in names:
            changed.update(self._update_folders(self._namesakes[name]))
        return changed

    def _keeps_name(self, group: Group, altered: list[ProcessSample]) -> bool:
        """Whether only helpers came or went, which spares a large job a look at each of its members."""
        naming = self._namings.get(group.id)
        if not naming or naming.priority < _PRIORITY["work"]:
            return False
        givers = naming.launcher, naming.process
        named = {
            name for giver in givers if giver.pid in group.pids for name in self._programs_named_by(giver)
        }
        return (
            all(giver.pid in group.pids for giver in givers)
            and all(
                p.start_time > naming.process.start_time and p.pid not in {g.pid for g in givers}
                for p in altered
            )
            and named.isdisjoint(self._programs[process.pid].title for process in altered)
            and _given_name(group, altered) in {None, "", naming.name}
        )

    def _update_folders(self, jobs: set[str]) -> Iterable[str]:
        """Give namesakes their working folders, or their scripts' if those tell more of them apart."""
        working = {job: self._namings[job].process.launch.cwd for job in jobs}
        scripts = {job: self._namings[job].script_folder for job in jobs}
        apart = len(set(scripts.values()) - {None}) > len(set(working.values()) - {None})
        for job in jobs:
            folder = (scripts[job] if apart else None) or working[job] or scripts[job]
            if self._groups[job].folder != folder:
                self._groups[job].folder = folder
                yield job

    def _naming(self, group: Group) -> Naming:
        members = list(map(self._tree.processes.__getitem__, group.pids))
        launcher = process = min(members, key=lambda p: (-self._priority(p), p.start_time, p.pid))
        priority, before = self._priority(process), self._namings.get(group.id)
        if before and priority <= 0 < before.priority and not self._has_moved_on(members, before.process):
            return before
        if priority > 0:
            process = self._launched(process, group)
        program = self._programs[process.pid]
        folder = posixpath.dirname(posixpath.join(process.launch.cwd or "", program.path))
        script_folder = posixpath.normpath(folder) if program.path and folder.startswith("/") else None
        return Naming(
            _given_name(group, members) or program.title, process, priority, script_folder, launcher
        )

    def _priority(self, process: ProcessSample) -> int:
        program = self._programs[process.pid]
        if process.state == "zombie":
            return -1
        # That is Slurm's copy of a batch script.
        return 0 if program.title == "slurm_script" else _PRIORITY.get(program.role, 0)

    def _has_moved_on(self, members: list[ProcessSample], ended: ProcessSample) -> bool:
        """Whether a job has begun another step. One that is only winding down keeps its name."""
        return any(
            process.start_time > ended.start_time + PIPELINE_SECONDS
            and process.state != "zombie"
            and process.ppid == ended.ppid
            and self._programs[process.pid].role == "wrapper"
            for process in members
        )

    def _launched(self, launcher: ProcessSample, group: Group) -> ProcessSample:
        """The descendant that runs a program which the launcher's arguments name, or else the launcher."""
        pending, seen = [launcher], set()
        named = self._programs_named_by(launcher)
        while named and pending:
            process = pending.pop()
            if process.pid in seen or process.pid not in group.pids:
                continue
            seen.add(process.pid)
            if script_of(self._programs[process.pid]) in named and self._priority(process) > 0:
                launcher, named, pending = process, self._programs_named_by(process), []
            pending += sorted(self._tree.children(process.pid), key=lambda child: -child.start_time)
        return launcher

    def _programs_named_by(self, process: ProcessSample) -> set[str]:
        """The names in its arguments, but for the option values of a user's script, which are its helpers."""
        program = self._programs[process.pid]
        arguments = with_options(process.launch.command[1:])
        if program.own_script:
            words = [word for option, word in arguments if not option]
        else:  # one argument may hold a whole command
            words = [part for _, word in arguments for part in (word, *word.split())]
        return set(map(name_of, words)) - {program.title}


def _given_name(group: Group, members: list[ProcessSample]) -> str | None:
    """The name that a job has whatever it runs."""
    if group.container:
        return group.container.name
    if group.kind == "service":
        return without_manager(group.key.id).partition(":")[2]
    if name_tag := NAME_TAGS.get(group.kind):
        # A later step can have a name of its own, as that of `jobtop --slurm-job` has.
        first = min((p for p in members if tag(p, name_tag)), key=lambda p: p.start_time, default=None)
        return tag(first, name_tag) if first and tag(first, name_tag) not in _UNNAMED else None
    return group.key.name
