"""What a kill has to know of schedulers: the command that ends one job, and services that hold many."""

import os
import re
from collections.abc import Collection, Iterator, Mapping

from jobtop.errors import RefusedError
from jobtop.sample import Launch, ProcessId, ProcessSample
from jobtop.sources.linux.users import user_name
from jobtop.sources.probes.squeue import Squeue
from jobtop.text import counted

_ONE_JOB = re.compile(r"[0-9]+(_[0-9]+)?")
_JOB_TAGS = ("SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID", "CLEARML_TASK_ID")


def scheduler_notes(job: str | None, launches: Collection[Launch]) -> Iterator[str]:
    kind, _, name = (job or "").partition(":")
    if kind == "slurm":
        yield _slurm_note(name, [launch.tags for launch in launches if launch.tags])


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


def _slurm_note(number: str, all_tags: list[dict[str, str]]) -> str:
    """Advice on cancelling a Slurm job.

    To scancel, the id of an array or a heterogeneous job means all its parts.
    """
    own = [tags for tags in all_tags if tags.get("SLURM_JOB_ID") == number]
    if any("SLURM_HET_SIZE" in tags for tags in own):
        return (
            "This is one part of a heterogeneous job, and cancelling it in Slurm can end the other parts too."
        )
    if not (own and (target := _slurm_id(number, own))):
        return "If Slurm still runs this job, cancel it by the id that `squeue` shows for it."
    command = "env -u SLURM_CLUSTERS scancel" if os.environ.get("SLURM_CLUSTERS") else "scancel"
    return f"If Slurm still runs this job, `{command} {target}` ends it on every node and records why."


def _slurm_id(number: str, all_tags: list[dict[str, str]]) -> str | None:
    tasks = {(tags.get("SLURM_ARRAY_JOB_ID"), tags.get("SLURM_ARRAY_TASK_ID")) for tags in all_tags}
    match list(tasks - {(None, None)}):
        case []:
            shown: str | None = number
        case [(array, task)] if array == number:
            shown = f"{number}_{task}"
        case _:  # a job that an array's task has submitted inherits that task's tags
            shown = Squeue().shown_id(number) if number.isdecimal() else None
    return shown if shown and _ONE_JOB.fullmatch(shown) else None
