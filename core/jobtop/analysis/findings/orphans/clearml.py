"""Finds the processes of a ClearML task whose main process is gone."""

from collections.abc import Iterator

from jobtop.analysis.findings.orphans.common import GracePeriod, OrphanSet, roots_of
from jobtop.analysis.findings.rule import RuleContext
from jobtop.analysis.jobs.env_tags import tag
from jobtop.analysis.jobs.programs import program_of
from jobtop.sample.process import ProcessSample

HANDOVER_SECONDS = 5  # a script that only starts the task in the background is gone sooner


class EndedTasks:
    """Remembers the proof that each task has ended."""

    def __init__(self) -> None:
        self._proofs: dict[str, str] = {}  # by job; the process that gave one may end before the others

    def find(self, context: RuleContext, grace: GracePeriod) -> Iterator[OrphanSet]:
        proofs, self._proofs = self._proofs, {}
        for job in context.grouping.tasks:
            roots = roots_of(context, job)
            if not roots or any(_may_be_main(context, root) for root in roots):
                continue
            proof = proofs.get(job) or next(
                filter(None, (_proof(context, job, root) for root in roots)), None
            )
            if proof:
                self._proofs[job] = proof
                for proven, overdue, reasons in grace.overdue_members(roots):
                    yield OrphanSet(job, overdue, (proof, *reasons), outlived=job, proven=proven)


def _may_be_main(context: RuleContext, root: ProcessSample) -> bool:
    """Whether it may be the main process: it still has its original parent, or only the agent died."""
    reparenting, parent = context.grouping.reparenting, context.tree.parent(root)
    if death := reparenting.parent_deaths.get(root.pid):
        return not tag(death.parent, "CLEARML_TASK_ID") or program_of(death.parent).role == "agent"
    if not parent:
        return True
    if reparenting.is_adopted_fork(root) or tag(root, "CLEARML_PROC_MASTER_ID"):
        return False
    return context.grouping.programs[parent.pid].role == "agent" or (
        parent.pid != 1 and reparenting.original_parent(root) is not None
    )


def _proof(context: RuleContext, job: str, root: ProcessSample) -> str | None:
    """A sentence that shows that the task has ended, or None if nothing does."""
    pid, _, task = tag(root, "CLEARML_PROC_MASTER_ID").partition(":")
    if f"clearml:{task}" == job and pid.isdecimal() and not _has_main(context, root, int(pid)):
        return f"The task's main process, pid {pid}, is gone."
    if death := context.grouping.reparenting.parent_deaths.get(root.pid):
        parent = death.parent
        if not program_of(parent).shell and death.clock - root.start_time >= HANDOVER_SECONDS:
            return f"{parent.name} {parent.pid} ended, and only what it left behind remains."
    if not (root.forked or tag(root, "CLEARML_WORKER_ID")):
        return None  # a person may have started it with nohup, beside the agent
    for agent in map(context.tree.processes.__getitem__, context.grouping.job_starters):
        is_agent = (
            context.grouping.programs[agent.pid].role == "agent" and agent.start_time <= root.start_time
        )
        if is_agent and root.session and (agent.session, agent.uid) == (root.session, root.uid):
            return f"The agent that ran the task, pid {agent.pid}, no longer has it as a child."
    return None


def _has_main(context: RuleContext, root: ProcessSample, pid: int) -> bool:
    """Whether the task's main process may be alive.

    In a container the pid is another namespace's, so a child that is still with its parent counts too.
    """
    main, parent = context.tree.processes.get(pid), context.grouping.reparenting.original_parent(root)
    if main and main.state != "zombie" and main.start_time <= root.start_time:
        return True
    return parent is not None and parent.pid != 1
