"""Tells which ranks have lost their launcher, or the first rank that started them."""

from collections.abc import Mapping

from jobtop.analysis.jobs.env_tags import Rank, rank_of, ranks_in
from jobtop.analysis.jobs.programs import LAUNCHERS, Program, program_of
from jobtop.analysis.jobs.reparenting import Reparenting
from jobtop.analysis.tree import ProcessTree
from jobtop.sample.process import ProcessSample

_LOCAL_RANK = "--local_rank="


class LostRanks:
    """The rules for each way to launch ranks. What a rank starts inherits its tags, and is no rank."""

    def __init__(self, tree: ProcessTree, reparenting: Reparenting, programs: Mapping[int, Program]) -> None:
        self._tree, self._reparenting, self._programs = tree, reparenting, programs

    def is_adopted_rank(self, process: ProcessSample) -> bool:
        rank = rank_of(process)
        if not rank or process.forked or rank.launcher == "srun":  # Slurm says when its job has ended
            return False
        if rank.launcher == "lightning":
            return is_launched(process) and self._reparenting.is_adopted(process)
        if death := self._reparenting.parent_deaths.get(process.pid):
            return launched(death.parent, process)
        parent = self._tree.parent(process)
        if not parent or not parent.launch.command or _launcher_of(parent) == rank.launcher:
            return False
        program, above = self._programs[process.pid], self._programs[parent.pid]
        if above.role in LAUNCHERS or above.role == "terminal":
            return False
        if rank.launcher == "deepspeed":  # its ranks stay in the process group of the launcher
            return (
                process.group != process.pid
                and is_launched(process)
                and self._reparenting.is_adopted(process)
            )
        # Only the rank leads a process group that the launcher made.
        if process.group != process.pid:
            return False
        adopts = parent.pid == 1 or above.role == "supervisor"
        if rank.launcher == "torchrun":  # any Python program can launch them
            return adopts and program.python and not above.python and not self._has_living_rank(process)
        if rank.launcher == "mpich":  # each has a session, a socket to its launcher, and pipes for its output
            ties = self._reparenting.lost_ties.get(process.id)
            if not (ties and ties.reads and ties.writes):
                return False
            return bool(process.launch.uses_mpi or 0 in ties.streams or ties.streams >= {1, 2})
        return process.session != process.pid and (adopts or process.session != parent.session)

    def head_of(self, process: ProcessSample) -> ProcessSample | None:
        """The launcher or first rank that is still there, for a rank whose parent's death proves nothing."""
        rank = next(iter(ranks_in(process)), None)
        if not rank or rank.launcher not in {"deepspeed", "lightning", "manual"}:
            return None
        for other in self._tree.processes.values():
            if other.pid == process.pid or other.uid != process.uid or other.state == "zombie":
                continue
            if rank.launcher == "deepspeed":
                if self._is_with_its_launcher(other, rank):
                    return self._tree.parent(other)
            elif not other.forked and self._may_be_first(other, process, rank):
                return other
        return None

    def _is_with_its_launcher(self, process: ProcessSample, sibling: Rank) -> bool:
        rank, parent = rank_of(process), self._tree.parent(process)
        if not rank or not parent or (rank.launcher, rank.launch) != (sibling.launcher, sibling.launch):
            return False
        return launched(parent, process) and not self._reparenting.is_adopted(process)

    def _may_be_first(self, process: ProcessSample, sibling: ProcessSample, rank: Rank) -> bool:
        if own := next(iter(ranks_in(process)), None):
            if own.launcher != rank.launcher or own.number == 0:
                return own.launch == rank.launch or self._runs_the_same(process, sibling)
            return False
        # Lightning's first rank has no tags, and runs what the others run.
        return process.start_time <= sibling.start_time + 1 and self._runs_the_same(process, sibling)

    def _runs_the_same(self, process: ProcessSample, other: ProcessSample) -> bool:
        return process.session == other.session and (
            self._programs[process.pid].title == self._programs[other.pid].title
        )

    def _has_living_rank(self, process: ProcessSample) -> bool:
        """Whether a rank with the same tags still has its launcher.

        A daemon that a rank has started, such as TensorBoard, has that rank's tags and a session too.
        """
        return any(
            other.launch.tags == process.launch.tags
            and other.start_time <= process.start_time
            and other.ppid in self._programs
            and self._programs[other.ppid].role in LAUNCHERS
            for other in self._tree.processes.values()
        )


def launched(parent: ProcessSample, child: ProcessSample) -> bool:
    """Whether the parent is the launcher that made the child a rank."""
    program = program_of(parent)
    if _launcher_of(child) == "deepspeed" and program.python and _launcher_of(parent) != "deepspeed":
        return is_launched(child)
    return program.role in LAUNCHERS


def is_launched(process: ProcessSample) -> bool:
    """Whether it was started the way that its launcher starts a rank. mpirun starts any program."""
    command = process.launch.command
    match _launcher_of(process):
        case "torchrun":
            return command[1:2] == ("-u",)
        case "deepspeed":
            return command[1:2] == ("-u",) or is_told_its_rank(process)
        case "lightning":
            return program_of(process).python and any(word.startswith(("/", "-m")) for word in command[1:2])
        case launcher:
            return launcher is not None


def is_told_its_rank(process: ProcessSample) -> bool:
    """Whether its arguments give the rank that its tags do, as DeepSpeed's launcher has them."""
    rank = rank_of(process)
    return bool(
        rank and rank.launcher == "deepspeed" and f"{_LOCAL_RANK}{rank.local}" in process.launch.command
    )


def launch_command(rank: ProcessSample) -> tuple[str, ...]:
    """The part of its command that the other ranks of its launch share."""
    return tuple(word for word in rank.launch.command if not word.startswith(_LOCAL_RANK))


def needs_first_rank_here(process: ProcessSample) -> bool:
    """Whether it is a later rank with no launcher, and its numbers put rank 0 on this machine."""
    rank = next(iter(ranks_in(process)), None)
    return bool(rank and rank.launcher == "manual" and rank.number and rank.number == rank.local)


def _launcher_of(process: ProcessSample) -> str | None:
    rank = rank_of(process)
    return rank.launcher if rank else None
