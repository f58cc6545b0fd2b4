"""Processes of a ClearML task whose main process is gone."""

from collections.abc import Iterator

from jobtop.analysis.findings.orphans.common import Grace, OrphanSet, heads_of
from jobtop.analysis.findings.rule import RuleContext
from jobtop.analysis.jobs.env_tags import tag
from jobtop.analysis.jobs.programs import program_of
from jobtop.sample import ProcessSample

HANDOVER_SECONDS = 5  # a script that only starts the task in the background is gone sooner


class EndedTasks:
    def __init__(self) -> None:
        self._proofs: dict[str, str] = {}  # by job; the process that gave one may end before the others

    def find(self, context: RuleContext, grace: Grace) -> Iterator[OrphanSet]:
        proofs, self._proofs = self._proofs, {}
        for job in context.grouping.tasks:
            heads = heads_of(context, job)
            if not heads or any(_may_be_main(context, head) for head in heads):
                continue
            proof = proofs.get(job) or next(
                filter(None, (_proof(context, job, head) for head in heads)), None
            )
            if proof:
                self._proofs[job] = proof
                for proven, overdue, reasons in grace.members(heads):
                    yield OrphanSet(job, overdue, (proof, *reasons), outlived=job, proven=proven)


def _may_be_main(context: RuleContext, head: ProcessSample) -> bool:
    """It is still with whoever started it, or it was the agent that died."""
    reparenting, parent = context.grouping.reparenting, context.tree.parent(head)
    if loss := reparenting.losses.get(head.pid):
        return not tag(loss.parent, "CLEARML_TASK_ID") or program_of(loss.parent).role == "agent"
    if not parent:
        return True
    if reparenting.is_stray_fork(head) or tag(head, "CLEARML_PROC_MASTER_ID"):
        return False
    return context.grouping.programs[parent.pid].role == "agent" or (
        parent.pid != 1 and reparenting.maker(head) is not None
    )


def _proof(context: RuleContext, job: str, head: ProcessSample) -> str | None:
    pid, _, task = tag(head, "CLEARML_PROC_MASTER_ID").partition(":")
    if f"clearml:{task}" == job and pid.isdecimal() and not _has_main(context, head, int(pid)):
        return f"The task's main process, pid {pid}, is gone."
    if loss := context.grouping.reparenting.losses.get(head.pid):
        parent = loss.parent
        if not program_of(parent).shell and loss.clock - head.start_time >= HANDOVER_SECONDS:
            return f"{parent.name} {parent.pid} ended, and only what it left behind remains."
    if not (head.forked or tag(head, "CLEARML_WORKER_ID")):
        return None  # a person may have started it with nohup, beside the agent
    for agent in map(context.tree.processes.__getitem__, context.grouping.notable):
        is_agent = (
            context.grouping.programs[agent.pid].role == "agent" and agent.start_time <= head.start_time
        )
        if is_agent and head.session and (agent.session, agent.uid) == (head.session, head.uid):
            return f"The agent that ran the task, pid {agent.pid}, no longer has it as a child."
    return None


def _has_main(context: RuleContext, head: ProcessSample, pid: int) -> bool:
    """In a container the pid is another namespace's, so a child that is still with its parent counts too."""
    main, parent = context.tree.processes.get(pid), context.grouping.reparenting.maker(head)
    if main and main.state != "zombie" and main.start_time <= head.start_time:
        return True
    return parent is not None and parent.pid != 1
