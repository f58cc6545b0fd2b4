"""Gives each process of a distributed launch its global rank.

Tags alone cannot tell a rank from a launcher or from a leftover variable, so this reads them along the tree.
What a rank starts, such as a DataLoader's workers, has that rank: its memory is the rank's.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass

from jobtop.analysis.jobs.env_tags import Rank, ranks_in, tag
from jobtop.analysis.jobs.programs import LAUNCHERS, program_of
from jobtop.analysis.tree import Change, ProcessTree
from jobtop.sample.process import ProcessId, ProcessSample

# These start a training script itself. The others may start only one more launcher on each machine.
_INNERMOST = frozenset({"torchrun", "deepspeed", "lightning"})


@dataclass
class _Holder:
    """A rank, as shared by the process that was given it and by all that this process started."""

    rank: Rank
    launches: bool = False  # it only starts other ranks


class Ranks:
    """The global rank of each process that has one. It works only when a launch's processes change."""

    def __init__(self, tree: ProcessTree) -> None:
        self.numbers: dict[int, int] = {}
        self._tree = tree
        self._stated: dict[int, list[Rank]] = {}
        self._involved: set[int] = set()
        self._had_peers: set[ProcessId] = set()
        self._local_sizes: dict[ProcessId, int] = {}  # by Lightning's first rank on this machine

    def update(self, change: Change) -> set[int]:
        """Follow a sample's changes, and return the pids whose rank changed."""
        involved = self._involved
        outdated = not involved.isdisjoint(change.ended)
        for pid, ended in change.ended.items():
            self._stated.pop(pid, None)
            self._had_peers.discard(ended.id)
            self._local_sizes.pop(ended.id, None)
        for pid, before in change.before.items():
            now = self._tree.processes[pid]
            if before and (before.ppid, before.name, before.launch) == (now.ppid, now.name, now.launch):
                continue
            if ranks := ranks_in(now):
                self._stated[pid] = ranks
            else:
                self._stated.pop(pid, None)
            outdated = outdated or bool(ranks) or pid in involved or now.ppid in involved
        if not outdated:
            return set()
        old, self.numbers = self.numbers, self._assign()
        return {pid for pid, _ in old.items() ^ self.numbers.items()}

    def _assign(self) -> dict[int, int]:
        self._find_peers()
        stated = self._stated | self._lightning_ranks()
        holders: dict[int, _Holder | None] = {}
        # The tags above each process. Those that it shares with them, it has only inherited.
        seen: dict[int, frozenset[Rank]] = {}
        for top in self._tops(stated):
            for process in (top, *self._tree.descendants(top.pid)):
                above, ranks = seen.get(process.ppid, frozenset()), stated.get(process.pid, [])
                new = [r for r in ranks if r not in above and self._is_credible(process, r)]
                # A RANK that comes with a launcher's own variables was exported before the launch.
                own = min(new, key=lambda rank: rank.launcher == "manual", default=None)
                holder = _holder_of(process, own, holders.get(process.ppid), bool(ranks))
                holders[process.pid] = holder
                seen[process.pid] = above.union(ranks) if holder or _is_prompt(process) else above
        self._involved = set(holders)
        return {
            pid: holder.rank.number
            for pid, holder in holders.items()
            if holder and not holder.launches and holder.rank.number is not None
        }

    def _tops(self, stated: Mapping[int, object]) -> list[ProcessSample]:
        tree = self._tree
        processes = map(tree.processes.__getitem__, stated)
        return [p for p in processes if not any(above.pid in stated for above in tree.ancestors(p))]

    def _is_credible(self, process: ProcessSample, rank: Rank) -> bool:
        """Whether it is part of a launch.

        Anything can set RANK. So that counts only with peers, or in a Python script that is told where to
        meet them.
        """
        if rank.launcher != "manual" or process.id in self._had_peers:
            return True
        program = program_of(process)
        is_script = program.python and program.role in {"work", "worker"} and not program.prompt
        return is_script and bool(rank.size and rank.launch)

    def _find_peers(self) -> None:
        """Find the copies of a program that one parent started by hand, with different ranks."""
        copies: defaultdict[Hashable, dict[ProcessId, int | None]] = defaultdict(dict)
        for pid, (rank, *_) in self._stated.items():
            if rank.launcher == "manual":
                process = self._tree.processes[pid]
                copies[process.ppid, program_of(process).title, rank.size][process.id] = rank.number
        for numbers in copies.values():
            if len(set(numbers.values())) > 1:
                self._had_peers.update(numbers)

    def _lightning_ranks(self) -> dict[int, list[Rank]]:
        """The ranks that Lightning's tags leave open.

        The script that a person starts is the first rank on its machine, and runs itself again for each of
        the others. They are told the machine's number, but not how many ranks each machine has.
        """
        families: defaultdict[int, dict[int, Rank]] = defaultdict(dict)
        for pid, (rank, *_) in self._stated.items():
            process = self._tree.processes[pid]
            parent = self._tree.parent(process) if rank.launcher == "lightning" else None
            if parent and not tag(parent, "LOCAL_RANK").strip("0") and _is_rerun(process, parent):
                families[parent.pid][pid] = rank
        found = {}
        for first, others in families.items():
            key, (pid, sibling) = self._tree.processes[first].id, next(iter(others.items()))
            most = max((rank.local or 0) + 1 for rank in others.values())
            count = self._local_sizes[key] = max(most, self._local_sizes.get(key, 0))
            node, size = int(tag(self._tree.processes[pid], "NODE_RANK")), sibling.size or 0
            is_known = not node or (size % count == 0 and node * count < size)
            for pid, rank in {first: sibling._replace(local=0), **others}.items():
                number = node * count + (rank.local or 0) if is_known else None
                found[pid] = [rank._replace(number=number), *self._stated.get(pid, ())]
        return found


def _is_rerun(process: ProcessSample, parent: ProcessSample) -> bool:
    """Whether it runs its parent's Python script again."""
    own, above = program_of(process), program_of(parent)
    return not process.forked and own.python and above.python and own.title == above.title


def _is_prompt(process: ProcessSample) -> bool:
    """Whether it runs the commands that it is sent, as a terminal and a shell with no script do."""
    program, command = program_of(process), process.launch.command
    has_no_script = bool(command) and all(word.startswith("-") for word in command[1:])
    return program.role == "terminal" or (program.shell and has_no_script)


def _holder_of(
    process: ProcessSample, own: Rank | None, above: _Holder | None, has_tags: bool
) -> _Holder | None:
    """The rank that a process belongs to, given the one that it did not inherit and that of its parent."""
    if _is_prompt(process):
        return None  # what a person starts there is no rank, whatever the shell hands on
    is_innermost = above is not None and above.rank.launcher in _INNERMOST
    if own and own.launcher == "manual" and is_innermost:
        own = None  # a rank has changed its variables, and its children show that
    if own or program_of(process).role in LAUNCHERS:
        if above and not is_innermost:
            above.launches = True
        return _Holder(own) if own else None
    # With no tags it may be another rank, whose environment was overwritten or is not yet read.
    return above if has_tags or process.forked or tag(process, "LOCAL_RANK") == "0" else None


def with_rank(name: str, rank: int | None) -> str:
    """A process's name with its rank, if it has one: `train.py 812 (rank 3)`."""
    return name if rank is None else f"{name} (rank {rank})"


def listed_ranks(ranks: Iterable[int]) -> str:
    """A phrase such as `rank 2` or `ranks 0-3, 6`."""
    numbers = sorted(set(ranks))
    runs: list[list[int]] = []
    for number in numbers:
        if runs and runs[-1][-1] == number - 1:
            runs[-1].append(number)
        else:
            runs.append([number])
    parts = (f"{run[0]}-{run[-1]}" if run[2:] else ", ".join(map(str, run)) for run in runs)
    return f"rank{'s' * (len(numbers) > 1)} {', '.join(parts)}"
