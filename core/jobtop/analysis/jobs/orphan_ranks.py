"""Judges what looks like a rank whose launcher is gone. A program that a rank started has the same tags."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from jobtop.analysis.jobs.env_tags import rank_of
from jobtop.analysis.jobs.lost_ranks import is_told_its_rank
from jobtop.analysis.jobs.orphan_activity import SOON_SECONDS, OwnActivity
from jobtop.analysis.jobs.orphan_peers import talks_to_others
from jobtop.analysis.jobs.orphan_reasons import (
    ASLEEP,
    LEFT,
    RANK,
    RANK_AT_WORK,
    RANKS_CHILD,
    UNREAD,
    WORKING,
    Verdict,
)
from jobtop.analysis.jobs.reparenting import ParentDeath
from jobtop.sample.process import ProcessSample
from jobtop.sample.waits import OrphanEvidence


class AdoptedRank(NamedTuple):
    """A process that has a rank's tags, followed by its descendants, with the evidence on them by pid."""

    tree: list[ProcessSample]
    read: Mapping[int, OrphanEvidence]
    activity: OwnActivity
    death: ParentDeath | None

    def verdict(self, launch: Iterable[list[ProcessSample]], alone: Verdict, cut_off: bool) -> Verdict:
        """`launch` has the tree of each rank, and `alone` is the verdict that any other process would get."""
        root, read = self.tree[0], self.read.values()
        if root.pid in self.read and not self.read[root.pid].threads:
            return UNREAD
        rank = rank_of(root)
        others = {p.pid for tree in launch if rank_of(tree[0]) != rank for p in tree}
        if rank and rank.launcher in {"lightning", "mpich"}:
            return self._if_free(others, cut_off)
        if any(evidence.tcp_peers & others for evidence in read):
            return RANK
        if is_told_its_rank(root):
            return RANK_AT_WORK if self._is_at_work() else RANK
        # DeepSpeed tells each of its own ranks its number, so any other process only inherited the tags.
        inherited = rank is not None and rank.launcher == "deepspeed"
        if inherited or any(e.writes_files or e.writing or e.listens or e.connected for e in read):
            return RANKS_CHILD
        return alone if alone.state == "undecided" and not others else RANK

    def _is_at_work(self) -> bool:
        read = self.read
        return any(
            read[p.pid].writing or self.activity.computes(p, read[p.pid]) for p in self.tree if p.pid in read
        )

    def _if_free(self, others: set[int], cut_off: bool) -> Verdict:
        """The verdict on a rank that may outlive a launch that went well, as Lightning's do their first."""
        tree, read, activity = self.tree, self.read, self.activity
        if self._is_at_work():
            return WORKING if any(evidence.writes_files for evidence in read.values()) else RANK_AT_WORK
        group = others | {process.pid for process in tree}
        if len(read) < len(tree) or any(talks_to_others(evidence, group) for evidence in read.values()):
            return RANK_AT_WORK
        for process in tree:
            evidence = read[process.pid]
            sleeps = evidence.wakes is not None and evidence.wakes - activity.clock >= SOON_SECONDS
            asleep = activity.asleep(evidence, owned=True, busy=False) == ASLEEP
            unused = not (
                process.background or evidence.writes_files or activity.may_accept(process, evidence)
            )
            # The threads that kept its connections to other ranks wake now and then, and keep a port open.
            if not (sleeps and ((cut_off and evidence.listens) or (unused and asleep))):
                return RANK_AT_WORK
        return LEFT if self.death and self.death.parent.wait_status == 0 else RANK
