"""A job's members and its name."""

from dataclasses import dataclass, field
from typing import NamedTuple

from jobtop.analysis.jobs.env_tags import tag
from jobtop.analysis.jobs.programs import Program
from jobtop.sample import ProcessSample
from jobtop.snapshot import JobKind

_UNNAMED = frozenset({"wrap", "sbatch", "interactive", "bash", "sh", "python", "python3", "torchrun"})
_NAME_PRIORITY = {"work": 2, "torchrun": 1}  # how well a program of each role names its job
SET_UP_SECONDS = 30  # a script's first commands, such as mkdir, do not name its job for good


class JobKey(NamedTuple):
    """The job that a process belongs in, whether or not it exists yet."""

    id: str
    kind: JobKind
    origin: float | str = ""  # tells apart two jobs that would have one id, as after a pid is reused
    name: str = ""  # if no member is to name it


@dataclass
class Group:
    """A job without its figures. It is never empty."""

    id: str
    name: str
    kind: JobKind
    user: str
    start_time: float
    key: JobKey
    uid: int
    pids: dict[int, None] = field(default_factory=dict)
    user_proven: bool = False  # its user is known from more than a tag
    _named_by: int = 0
    _name_priority: int = -1

    def offer_name(self, process: ProcessSample, program: Program) -> bool:
        """Name the job after this member, unless an earlier one has a better name.

        Returns whether the name changed.
        """
        name, priority = program.title, _NAME_PRIORITY.get(program.role, 0)
        if self.key.name:
            name = self.key.name
        elif self.kind == "service":
            name = self.key.id.partition(":")[2]
        elif self.kind == "slurm" and (given := tag(process, "SLURM_JOB_NAME")) and given not in _UNNAMED:
            name, priority = given, 3
        elif name == "slurm_script":  # Slurm's copy of a batch script
            priority = 0
        follows_set_up = not self._named_by and 0 < process.start_time - self.start_time < SET_UP_SECONDS
        if priority < self._name_priority + (not follows_set_up) and process.pid != self._named_by:
            return False
        renamed = name != self.name
        self.name, self._named_by, self._name_priority = name, process.pid, priority
        return renamed

    def remove(self, pid: int) -> None:
        del self.pids[pid]
        if pid == self._named_by:
            self._named_by = 0
