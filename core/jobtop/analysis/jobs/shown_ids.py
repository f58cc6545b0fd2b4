"""Works out the id that a scheduler shows for a job, such as 48213_7, and the GPUs that it gave the job.

A job's key holds the id from its cgroup or its slurmstepd, which for a task of an array is another number.
"""

import re
from collections import Counter
from collections.abc import Iterable, Mapping

from jobtop.analysis.jobs.env_tags import tag, tagged_job
from jobtop.analysis.jobs.group import Group, JobKey
from jobtop.sample.probes import SlurmJob
from jobtop.sample.process import ProcessSample
from jobtop.snapshot import BATCH_KINDS

_NUMBER = re.compile(r"[0-9]{1,10}")
_SHORT_PBS_ID = re.compile(r"pbs:[0-9]+(\[[0-9]+\])?(?=\.[^0-9])")
_GPUS = re.compile(r"([0-9]+|(GPU|MIG)-[\w/-]{36,})(?:,|$)", re.ASCII)


class ShownIds:
    """Keeps the id that each batch job should have."""

    def __init__(self) -> None:
        self._tagged: dict[JobKey, str] = {}
        self._confirmed: set[JobKey] = set()  # by squeue
        self._answers: Mapping[str, SlurmJob] = {}
        self._due = False

    def note(self, group: Group, process: ProcessSample) -> None:
        """Take in a new or altered member."""
        if group.kind not in BATCH_KINDS:
            return
        self._due |= len(group.pids) == 1
        if not process.launch.tags or process.uid != group.uid:
            return
        if group.key not in self._tagged and (shown := _id_in_tags(group.key, process)):
            self._tagged[group.key], self._due = shown, True
        if (gpus := _gpus_in_tags(group, process)) is not None:
            group.given_gpus = tuple(sorted({*gpus, *(group.given_gpus or ())}))

    def forget(self, key: JobKey) -> None:
        self._confirmed.discard(key)
        self._due |= self._tagged.pop(key, None) is not None

    def changes(
        self, groups: Iterable[Group], answers: Mapping[str, SlurmJob] | None
    ) -> list[tuple[Group, str]]:
        """The jobs that should have another id or have a new user, each with its id."""
        if answers is not None and answers is not self._answers:
            self._answers, self._due = answers, True
        if not self._due:
            return []
        self._due = False
        jobs = [group for group in groups if group.kind in BATCH_KINDS]
        claims = {job.key: self._answer(job) or self._tagged.get(job.key, job.key.id) for job in jobs}
        claimed = Counter(claims.values())
        changes = []
        for job in jobs:
            # A job that an array's task has submitted inherits that task's tags.
            is_sure = claimed[claims[job.key]] == 1 or self._answer(job)
            shown = claims[job.key] if is_sure else job.key.id
            answer = self._answers.get(job.key.id.removeprefix("slurm:"))
            submitter = answer.user if answer and job.uid == 0 and job.user_proven else None
            suspected = self._is_suspected(job, shown)
            if (shown, suspected) != (job.id, job.id_suspected) or submitter not in {None, job.submitter}:
                job.submitter, job.id_suspected = submitter or job.submitter, suspected
                changes.append((job, shown))
        return changes

    def _is_suspected(self, job: Group, shown: str) -> bool:
        """Whether only its tags, which it may have inherited, make it a task of an array.

        The task that has the array's own number is the only job that can have both in its tags.
        """
        array, is_task, _ = shown.partition("_")
        is_proven = job.key in self._confirmed or array == job.key.id
        return job.kind == "slurm" and bool(is_task) and not is_proven

    def _answer(self, job: Group) -> str | None:
        answer = self._answers.get(job.key.id.removeprefix("slurm:"))
        if answer and answer.shown_id:
            self._tagged[job.key] = f"slurm:{answer.shown_id}"  # Slurm soon forgets a job that has ended
            self._confirmed.add(job.key)
            return self._tagged[job.key]
        return None


def aliases_of(group: Group) -> tuple[str, ...]:
    """The other ids by which its scheduler knows a job."""
    if group.kind not in BATCH_KINDS:
        return ()
    short = _SHORT_PBS_ID.match(group.id)
    return tuple(sorted({group.key.id, short[0] if short else group.id} - {group.id}))


def _id_in_tags(key: JobKey, process: ProcessSample) -> str | None:
    if key.kind == "slurm":
        shown = _slurm_id(key.id.removeprefix("slurm:"), process)
        return shown and f"slurm:{shown}"
    tagged = tagged_job(process, key.kind) or ""
    return tagged if _NUMBER.findall(tagged)[:1] == _NUMBER.findall(key.id)[:1] else None


def _slurm_id(number: str, process: ProcessSample) -> str | None:
    leader, size = tag(process, "SLURM_JOB_ID_HET_GROUP_0"), tag(process, "SLURM_HET_SIZE")
    # The parts of a heterogeneous job are numbered in a row.
    if all(map(_NUMBER.fullmatch, (number, leader, size))) and 0 <= int(number) - int(leader) < int(size):
        return f"{leader}+{int(number) - int(leader)}"
    array, task = tag(process, "SLURM_ARRAY_JOB_ID"), tag(process, "SLURM_ARRAY_TASK_ID")
    if tag(process, "SLURM_JOB_ID") == number and all(map(_NUMBER.fullmatch, (array, task))):
        return f"{array}_{task}"
    return None


def _gpus_in_tags(group: Group, process: ProcessSample) -> list[str] | None:
    if group.kind == "slurm":
        listed = tag(process, "SLURM_JOB_GPUS") or tag(process, "SLURM_STEP_GPUS")
    else:
        listed = tag(process, "CUDA_VISIBLE_DEVICES_ORIG") if group.kind == "lsf" else ""
    return [match[1] for match in _GPUS.finditer(listed)] or None
