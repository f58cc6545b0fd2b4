"""An mpirun or a torchrun whose ranks are dead, and a script that outlives its launcher."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from jobtop.analysis.findings.zombies import how_it_ended
from jobtop.analysis.jobs.marks import rank_of, tag
from jobtop.analysis.jobs.programs import HOSTS, LAUNCHERS
from jobtop.analysis.scene import Rule, Scene
from jobtop.config.findings import FindingsConfig
from jobtop.sample import ProcessId, ProcessSample
from jobtop.snapshot import Finding
from jobtop.text import counted
from jobtop.units import format_size

FIRST_COMMAND_SECONDS = 1  # a script's child that started later than this was not its first
_IDLERS = frozenset({"sleep", "tail", "tee", "cat"})


class _Trouble(NamedTuple):
    summary: str
    evidence: str
    certain: bool  # otherwise it could be a pause, and must last as long as a stall
    progress: int = 0  # the trouble starts afresh whenever this moves


@dataclass
class _Watch:
    had_ranks: bool = False
    trouble: _Trouble | None = None
    since: float = 0.0


class Launchers(Rule):
    kind = "stuck"

    def __init__(self, config: FindingsConfig) -> None:
        super().__init__(config)
        self._watches: dict[ProcessId, _Watch] = {}  # of launchers, and of the scripts that started them

    def check(self, scene: Scene) -> Iterator[Finding]:
        processes, programs = scene.tree.processes, scene.grouping.programs
        for launcher in [processes[pid] for pid in scene.grouping.notable if programs[pid].role in LAUNCHERS]:
            self._watches.setdefault(launcher.id, _Watch())
            script = scene.grouping.parentage.maker(launcher)
            if script and programs[script.pid].shell and programs[script.pid].role not in HOSTS:
                self._watches.setdefault(script.id, _Watch())
        for watched, watch in list(self._watches.items()):
            process = processes.get(watched.pid)
            if not process or process.id != watched:
                del self._watches[watched]
            elif trouble := self._lasting(scene, process, watch):
                yield self._finding(scene, process, trouble)

    def _lasting(self, scene: Scene, process: ProcessSample, watch: _Watch) -> _Trouble | None:
        now, is_launcher = scene.sample.clock, scene.grouping.programs[process.pid].role in LAUNCHERS
        trouble = _launcher_trouble(scene, process, watch) if is_launcher else _script_trouble(scene, process)
        if trouble and trouble != watch.trouble:
            # What was already so at the first look may have been so for as long as the launcher has lived.
            watch.since = process.start_time if trouble.certain and not scene.watched else now
        watch.trouble = trouble
        wait = self.config.launcher_after if trouble and trouble.certain else self.config.stall_after
        return trouble if scene.watched and now - watch.since >= wait else None

    def _finding(self, scene: Scene, process: ProcessSample, trouble: _Trouble) -> Finding:
        job = scene.jobs[scene.grouping.job_of[process.pid]]
        below = [member.pid for member in scene.tree.descendants(process.pid) if member.state != "zombie"]
        program = scene.grouping.programs[process.pid]
        name = "torchrun" if program.role == "torchrun" else program.title
        return Finding(
            self.kind,
            (process.pid, *below),
            f"{name} {process.pid} {trouble.summary}",
            id=f"{self.kind}:launcher:{process.pid}@{process.start_time}",
            evidence=(trouble.evidence, f"{job.id} holds {format_size(job.memory)}."),
            remedy="Look in the job's log for the first rank that failed, and kill what is left.",
            action="kill",
            job=job.id,
            memory=job.memory,
            gpu_memory=job.gpu_memory or None,
        )


def _script_trouble(scene: Scene, script: ProcessSample) -> _Trouble | None:
    if script.state == "zombie" or not scene.grouping.programs[script.pid].shell or _work_in(scene, script):
        return None
    if any(child.state == "zombie" for child in scene.tree.children(script.pid)):
        return None  # the launcher's own finding says more
    return _Trouble(
        "is all that is left of its launch", "Its launcher has ended, and it runs nothing.", False
    )


def _launcher_trouble(scene: Scene, launcher: ProcessSample, watch: _Watch) -> _Trouble | None:
    if launcher.state == "zombie":
        if launcher.wait_status == 0 and _has_working_sibling(scene, launcher):
            return None  # its parent waits for that one first
        waiter = f"Its parent, pid {launcher.ppid}, has not noticed."
        return _Trouble(f"{how_it_ended(launcher)}, and its job has not ended", waiter, True)
    children = scene.tree.children(launcher.pid)
    dead = [child for child in children if child.state == "zombie"]
    work = {child.pid: _work_in(scene, child) for child in children if child.state != "zombie"}
    if any(work.values()):
        watch.had_ranks = True
        return _missing_ranks(scene, children, work)
    if dead:
        return _Trouble("has no living rank", f"{dead[0].name} {dead[0].pid} {how_it_ended(dead[0])}.", True)
    if work:
        ran = watch.had_ranks or all(_ran_something(scene, child) for child in children)
        return _Trouble("has no living rank", "Only their wrapper scripts are left.", True) if ran else None
    if watch.had_ranks or _starts_ranks_at_once(scene, launcher):
        return _Trouble("has no living rank", "It has no child.", True)
    return None


def _missing_ranks(
    scene: Scene, children: list[ProcessSample], work: dict[int, list[ProcessSample]]
) -> _Trouble | None:
    ranks = {child.pid: rank for child in children if work.get(child.pid) and (rank := rank_of(child))}
    if failed := next((child for child in children if child.wait_status), None):
        evidence = f"{failed.name} {failed.pid} {how_it_ended(failed)}, and the launcher has not noticed."
        return _Trouble("has lost a rank, and the others wait for it", evidence, True)
    expected, alive = max((rank.of for rank in ranks.values()), default=0), len(set(ranks.values()))
    if alive >= expected or any(not child.launch.command for child in children if child.pid in work):
        return None
    survivors = [process for pid in ranks for process in work[pid]]
    if all(process.launch.uses_mpi is False for process in survivors):
        return None  # copies of a plain program, each of which ends in its own time
    # Between MPI_Init and MPI_Finalize a rank has helper threads, polls as it waits, and has all its peers.
    spinning = all(rank.launcher == "mpi" for rank in ranks.values()) and all(
        any(process.state == "running" and process.threads > 1 for process in work[pid]) for pid in ranks
    )
    return _Trouble(
        f"has lost {expected - alive} of {counted(expected, 'rank')}, and the rest seem to wait",
        f"They {'spin, and ' if spinning else ''}neither read, write nor touch new memory.",
        spinning,
        sum(p.faults + (p.read_bytes or 0) + (p.written_bytes or 0) for p in survivors),
    )


def _work_in(scene: Scene, top: ProcessSample) -> list[ProcessSample]:
    """It, or if it is a shell, what runs below it besides shells and the likes of `sleep` and `tee`."""
    programs = scene.grouping.programs
    if not programs[top.pid].shell:
        return [top]
    living = [process for process in (top, *scene.tree.descendants(top.pid)) if process.state != "zombie"]
    return [
        process
        for process in living
        if process.state == "running" or not (programs[process.pid].shell or process.name in _IDLERS)
    ]


def _has_working_sibling(scene: Scene, launcher: ProcessSample) -> bool:
    siblings = scene.tree.children(launcher.ppid)
    return any(p.state != "zombie" and p.name not in _IDLERS and _work_in(scene, p) for p in siblings)


def _ran_something(scene: Scene, script: ProcessSample) -> bool:
    children = scene.tree.children(script.pid)
    return any(child.start_time - script.start_time > FIRST_COMMAND_SECONDS for child in children)


def _starts_ranks_at_once(scene: Scene, launcher: ProcessSample) -> bool:
    """torchrun waits for its peers first, and a daemon such as orted waits for orders."""
    if launcher.launch.tags is None or tag(launcher, "PBS_JOBID") or tag(launcher, "LSB_JOBID"):
        return False
    return scene.grouping.programs[launcher.pid].title.startswith(("mpirun", "mpiexec"))
