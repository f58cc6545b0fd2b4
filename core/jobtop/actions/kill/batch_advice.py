"""The command with which Slurm, PBS or LSF ends one job. The id of an array would end all its tasks."""

import os
import re
import shlex
from collections.abc import Collection, Mapping

from jobtop.sample.process import Launch
from jobtop.sources.probes.squeue import Squeue

_ONE_SLURM_JOB = re.compile(r"[0-9]+(_[0-9]+)?")
_ONE_PBS_JOB = re.compile(r"[0-9]+(\[[0-9]+\])?(\.[A-Za-z][\w.-]*)?", re.ASCII)

Tags = Mapping[str, str]


def cancel_advice(kind: str, name: str, launches: Collection[Launch]) -> str:
    """Advice on ending the job `kind:name` through its scheduler."""
    all_tags: list[Tags] = [launch.tags for launch in launches if launch.tags]
    if kind == "pbs":
        # On cgroup v2 the folder has a name of its own, which `qdel` does not take.
        known = any(tags.get("PBS_JOBID") == name for tags in all_tags) or bool(
            re.search(r"\.[A-Za-z]", name)
        )
        return _advice("PBS", "qstat", "qdel", name if known and _ONE_PBS_JOB.fullmatch(name) else None)
    if kind == "lsf":
        known = any(_lsf_id(tags) == name for tags in all_tags)
        return _advice("LSF", "bjobs", "bkill", name if known else None)
    if "+" in name or any("SLURM_HET_SIZE" in tags for tags in all_tags):
        return (
            "This is one part of a heterogeneous job, and cancelling it in Slurm can end the other parts too."
        )
    command = "env -u SLURM_CLUSTERS scancel" if os.environ.get("SLURM_CLUSTERS") else "scancel"
    return _advice("Slurm", "squeue", command, _slurm_id(name, all_tags))


def _advice(scheduler: str, lister: str, command: str, target: str | None) -> str:
    start = f"If {scheduler} still runs this job,"
    if not target:
        return f"{start} cancel it by the id that `{lister}` shows for it."
    return f"{start} `{command} {shlex.quote(target)}` ends it on every node and records why."


def _lsf_id(tags: Tags) -> str | None:
    index = tags.get("LSB_JOBINDEX", "0")
    return tags.get("LSB_JOBID") if index == "0" else f"{tags.get('LSB_JOBID')}[{index}]"


def _slurm_id(name: str, all_tags: list[Tags]) -> str | None:
    names = "SLURM_JOB_ID", "SLURM_ARRAY_JOB_ID", "SLURM_ARRAY_TASK_ID"
    ids = {tuple(tags.get(each, "") for each in names) for tags in all_tags}
    own = {(number, array, task) for number, array, task in ids if name in {number, f"{array}_{task}"}}
    match sorted({each for each in own if each[1]} or own):
        case [(number, "", _)]:
            shown: str | None = number
        case [(number, array, task)] if array == number:
            shown = f"{number}_{task}"
        # A job that an array's task has submitted inherits that task's tags.
        case [(number, _, _), *others] if all(other[0] == number for other in others):
            shown = Squeue().shown_id(number) if number.isdecimal() else None
        case _:
            shown = None
    return shown if shown and _ONE_SLURM_JOB.fullmatch(shown) else None
