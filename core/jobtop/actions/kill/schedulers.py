"""What a kill has to know of schedulers: the command that ends one job, and services that hold many."""

from collections.abc import Collection, Iterator, Mapping

from jobtop.actions.kill.batch_advice import cancel_advice
from jobtop.errors import RefusedError
from jobtop.sample.process import Launch, ProcessId, ProcessSample
from jobtop.snapshot import BATCH_KINDS
from jobtop.sources.linux.users import user_name
from jobtop.text import counted

_JOB_TAGS = ("SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID", "CLEARML_TASK_ID")


def scheduler_notes(job: str | None, launches: Collection[Launch]) -> Iterator[str]:
    kind, _, name = (job or "").partition(":")
    if kind in BATCH_KINDS:
        yield cancel_advice(kind, name, launches)


def check_one_job(
    job: str, named: Collection[ProcessId], tree: Collection[ProcessSample], launches: Mapping[int, Launch]
) -> None:
    """Refuse a service that has processes of another user, cgroup or scheduler's job below it."""
    if not job.startswith("service:"):
        return
    own = {_origin(process, launches) for process in tree if process.id in named}
    read = [process for process in tree if process.pid in launches]  # the rest have ended meanwhile
    if others := [process for process in read if _origin(process, launches) not in own]:
        first = others[0]
        raise RefusedError(
            f"{job} is not one job: {counted(len(others), 'process')} of other jobs or users run below it, "
            f"such as pid {first.pid} ({first.name}) of {user_name(first.uid)}; name one job, or a pid"
        )


def _origin(process: ProcessSample, launches: Mapping[int, Launch]) -> tuple[object, ...]:
    launch = launches.get(process.pid, Launch())
    return process.uid, launch.owner_cgroup, *map((launch.tags or {}).get, _JOB_TAGS)
