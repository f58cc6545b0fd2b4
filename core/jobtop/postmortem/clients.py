"""Follows clients such as srun and `docker run`, to know how much of their work jobtop has seen."""

from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from jobtop.analysis.jobs.env_tags import tag
from jobtop.analysis.jobs.programs import program_of
from jobtop.postmortem.client_names import ENGINES, is_client
from jobtop.sample.process import ProcessId, ProcessSample
from jobtop.sample.tick import Sample
from jobtop.text import counted

BRIEF_SECONDS = 5  # a job may run `srun hostname` beside work of its own
MAX_KEPT = 1000


@dataclass
class _Client:
    name: str
    started: float
    seconds: float = 0.0
    step: str | None = None
    size: int = 1  # the tasks that it started
    seen: set[str] = field(default_factory=set)


class Clients:
    """The attached tree's clients, and how much of their work jobtop has seen."""

    def __init__(self) -> None:
        self.saw_work = False  # some process was neither a client nor a shell
        self._live: dict[ProcessId, _Client] = {}
        self._ended: deque[_Client] = deque(maxlen=MAX_KEPT)

    def update(self, sample: Sample, processes: Mapping[int, ProcessSample]) -> None:
        for process in sorted(sample.changed, key=lambda p: (p.start_time, p.pid)):
            parent = processes.get(process.ppid)
            if parent and parent.id in self._live and parent.name in ENGINES:
                continue  # the client's own helper
            if is_client(process.name, process.launch.command, process.id == sample.attached):
                if not process.forked:
                    self._live.setdefault(process.id, _Client(process.name, process.start_time))
            elif parent and parent.name == "conmon":  # Podman's monitor, which a subreaper adopts
                self._saw(process, "podman", str(parent.id), "0", 1)
            elif (
                not parent
                and process.id != sample.attached
                and tag(process, "SLURM_STEP_NUM_TASKS").isdecimal()
            ):
                step = f"{tag(process, 'SLURM_JOB_ID')}.{tag(process, 'SLURM_STEP_ID')}"
                size = int(tag(process, "SLURM_STEP_NUM_TASKS"))
                self._saw(process, "srun", step, tag(process, "SLURM_PROCID"), size)
            elif not self.saw_work and process.launch.command and not process.forked:
                program = program_of(process)
                self.saw_work = not program.shell and program.role not in {"wrapper", "supervisor"}
        for key, client in list(self._live.items()):
            client.seconds = sample.clock - client.started
            if key.pid in sample.ended:
                self._ended.append(self._live.pop(key))

    @property
    def unseen(self) -> list[_Client]:
        """The clients of whose work jobtop saw nothing."""
        return [
            client
            for client in (*self._ended, *self._live.values())
            if not client.seen and (client.seconds >= BRIEF_SECONDS or not self.saw_work)
        ]

    @property
    def ran_elsewhere(self) -> bool:
        """Whether some of the job's work ran outside the first process's cgroup."""
        return self.saw_their_work or bool(self.unseen)

    @property
    def saw_their_work(self) -> bool:
        return any(client.seen for client in (*self._ended, *self._live.values()))

    @property
    def saw_nothing(self) -> bool:
        """Whether every figure is a client's."""
        return not self.saw_work and bool(self.unseen)

    @property
    def is_partial(self) -> bool:
        return next(self.sentences(), None) is not None

    def sentences(self) -> Iterator[str]:
        """What jobtop could not see, and how to let it."""
        figures = "Its figures leave that out" if self.saw_work else "The job's memory is unknown"
        for name in dict.fromkeys(client.name for client in self.unseen):
            if name == "srun":
                steps = counted(sum(client.name == name for client in self.unseen), "step")
                yield (
                    f"jobtop did not see {steps} of srun, which ran on other nodes, too briefly or not at"
                    f" all. {figures}. To watch every node, use `srun jobtop run -- ...`."
                )
            else:
                yield (
                    f"{name} is only a client, and jobtop did not see the work that it asked for. {figures}."
                    " Put `jobtop run --` in front of the command that runs there."
                )
        partial = [c for c in (*self._ended, *self._live.values()) if 0 < len(c.seen) < c.size]
        if partial:
            seen, size = sum(len(c.seen) for c in partial), sum(c.size for c in partial)
            yield (
                f"jobtop saw {seen} of srun's {size} tasks. It cannot see other nodes, so its figures are for"
                " this one. To watch every node, use `srun jobtop run -- ...`."
            )

    def _saw(self, process: ProcessSample, name: str, step: str, task: str, size: int) -> None:
        self.saw_work = True
        clients = [c for c in self._live.values() if c.name == name and c.started <= process.start_time]
        # Which of several at once started it does not matter, since only their number is reported.
        clients.sort(key=lambda client: (client.step != step, client.step is not None))
        if clients and clients[0].step in {None, step}:
            clients[0].step, clients[0].size = step, size
            clients[0].seen.add(task)
