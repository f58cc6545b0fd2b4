"""A job's members and its name."""

from dataclasses import dataclass, field
from typing import NamedTuple

from jobtop.analysis.jobs.env_tags import tag
from jobtop.analysis.jobs.programs import Program
from jobtop.sample import ProcessSample
from jobtop.snapshot import JobKind

_UNNAMED = frozenset({"wrap", "sbatch", "interactive", "bash", "sh", "python", "python3", "torchrun"})
_TELLING = {"work": 2, "torchrun": 1}  # how well a program of each role names its job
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
    claim: JobKey
    uid: int
    pids: dict[int, None] = field(default_factory=dict)
    vouched: bool = False  # by more than a tag, for its user
    _namer: int = 0
    _telling: int = -1

    def consider(self, process: ProcessSample, program: Program) -> bool:
        """Let a member name the job, if no earlier one tells as much. Returns whether the name changed."""
        name, telling = program.title, _TELLING.get(program.role, 0)
        if self.claim.name:
            name = self.claim.name
        elif self.kind == "service":
            name = self.claim.id.partition(":")[2]
        elif self.kind == "slurm" and (given := tag(process, "SLURM_JOB_NAME")) and given not in _UNNAMED:
            name, telling = given, 3
        elif name == "slurm_script":  # Slurm's copy of a batch script
            telling = 0
        follows_set_up = not self._namer and 0 < process.start_time - self.start_time < SET_UP_SECONDS
        if telling < self._telling + (not follows_set_up) and process.pid != self._namer:
            return False
        renamed = name != self.name
        self.name, self._namer, self._telling = name, process.pid, telling
        return renamed

    def remove(self, pid: int) -> None:
        del self.pids[pid]
        if pid == self._namer:
            self._namer = 0
