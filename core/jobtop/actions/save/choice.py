"""Tells a job's ranks, or its one program, from its launchers, workers and helpers.

Catching the signal does not tell them apart: a worker inherits its rank's handler, a launcher catches a
signal in order to stop its ranks, and a program in Go catches every signal.
"""

from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

from jobtop.analysis.jobs.programs import program_of
from jobtop.analysis.tree import ProcessTree
from jobtop.sample.process import ProcessSample

SIDE_SHARE = 0.1  # of the busiest program's CPU time: less is a helper, such as TensorBoard or nvidia-smi
DATA_WORKER = "pt_data_worker"

Test = Callable[[ProcessSample], bool]


class Handlers(NamedTuple):
    """What processes do with the signal."""

    catches: Test
    anyway: Test  # it would catch the signal with no checkpoint to write, as Node does USR1

    def on_purpose(self, process: ProcessSample) -> bool:
        return self.catches(process) and not self.anyway(process)


def ranks_among(
    tree: ProcessTree, pids: Collection[int], numbers: Mapping[int, int], in_group: Test, handlers: Handlers
) -> list[ProcessSample]:
    """The processes among `pids` that would write a checkpoint: one for each rank, or the job's program.

    `numbers` are the global ranks, which a rank's descendants share. `in_group` tells a member of a PyTorch
    process group, such as a rank of `mp.spawn`, which has no number.
    """
    members = [tree.processes[pid] for pid in sorted(pids)]
    joined = [process for process in members if in_group(process)]
    covered = {numbers.get(process.pid) for process in joined}
    programs = [process for process in members if _is_program(process, tree, pids)]
    if not joined and not any(process.pid in numbers for process in members):
        mains = _main_programs(programs, tree, handlers)
        return [rank for main in mains for rank in _spawned_ranks(main, tree, pids, handlers) or [main]]
    for number in sorted({numbers[p.pid] for p in programs if p.pid in numbers} - covered):
        joined += _main_programs([p for p in programs if numbers.get(p.pid) == number], tree, handlers)
    return joined


def _is_program(process: ProcessSample, tree: ProcessTree, pids: Collection[int]) -> bool:
    """Whether it is neither a known launcher, a shell, a worker nor a worker's child."""
    program = program_of(process)
    if program.role != "work" or program.shell or _is_worker(process, tree):
        return False
    return not any(_is_worker(above, tree) for above in tree.ancestors(process) if above.pid in pids)


def _is_worker(process: ProcessSample, tree: ProcessTree) -> bool:
    program, parent = program_of(process), tree.parent(process)
    # A fork whose parent has gone, as a daemon's has, is the program itself.
    is_copy = process.forked and parent is not None and parent.launch.executable == process.launch.executable
    return program.role == "worker" or (is_copy and program.role == "work" and not program.shell)


def _spawned_ranks(
    main: ProcessSample, tree: ProcessTree, pids: Collection[int], handlers: Handlers
) -> list[ProcessSample]:
    """The copies of a program that have no process group, but each set a handler that the program lacks."""
    if handlers.catches(main):
        return []
    copies = [p for p in tree.descendants(main.pid) if p.pid in pids and _is_worker(p, tree)]
    handling = {p.pid: p for p in copies if p.name != DATA_WORKER and handlers.on_purpose(p)}
    ranks = [p for _, p in sorted(handling.items()) if p.ppid not in handling]
    return ranks if len(ranks) > 1 else []


def _main_programs(
    programs: list[ProcessSample], tree: ProcessTree, handlers: Handlers
) -> list[ProcessSample]:
    """The program that does the work on each branch of the tree."""
    pids = {process.pid for process in programs}
    branches: dict[int, list[ProcessSample]] = {}
    for process in programs:
        top = [process, *(above for above in tree.ancestors(process) if above.pid in pids)][-1]
        branches.setdefault(top.pid, []).append(process)
    chosen = []
    for pid, branch in branches.items():
        top = tree.processes[pid]
        started = [p for p in branch if p is not top and _takes_over(p, top, handlers)]
        chosen += _main_programs(started, tree, handlers) or [top]
    busiest = max((process.cpu_seconds for process in chosen), default=0)
    if any(map(handlers.on_purpose, chosen)):  # then one that catches it anyway is a helper
        chosen = [p for p in chosen if p.cpu_seconds == busiest or not handlers.anyway(p)]
    return [p for p in chosen if program_of(p).own_script or p.cpu_seconds >= SIDE_SHARE * busiest]


def _takes_over(process: ProcessSample, top: ProcessSample, handlers: Handlers) -> bool:
    """Whether `top` is only the launcher of this descendant."""
    own, above, top_catches = program_of(process), program_of(top), handlers.catches(top)
    if own.own_script and not above.own_script:  # a tool, such as `accelerate launch`, runs the user's script
        return handlers.on_purpose(process) or not top_catches or own.path in top.launch.command
    if not handlers.catches(process):
        return False
    is_bigger = process.rss > top.rss and process.cpu_seconds > top.cpu_seconds
    if handlers.anyway(
        process
    ):  # a script that starts ffmpeg or a JVM is no launcher, however hard they work
        return is_bigger and not top_catches and (own.own_script or not above.collects)
    return (own.own_script and not top_catches) or (is_bigger and (own.collects or not top_catches))
