"""Asks Slurm for the ids and states of the jobs that are on this node. Thousands of nodes may ask.

Each question names one job or array, since for a list squeue fetches the whole queue.
"""

import functools
import os
import random
from collections.abc import Callable, Iterable, Mapping

from jobtop.patterns import pattern
from jobtop.sample.probes import SlurmJob
from jobtop.sample.process import ProcessSample
from jobtop.slurm import job_served_by
from jobtop.sources.probes.slurm_commands import SlurmCommands, script_context

MIN_GAP_SECONDS = 30  # between rounds of questions, even after a job has come or gone
ROUTINE_SECONDS = 10 * 60  # while a job runs here, only its time limit can change
TIMEOUT_SECONDS = 20
SHOWN_ID_SECONDS = 3  # a person is waiting for a plan
MAX_QUESTIONS = 16  # in one round

# In any other state the job runs, or will run again under the same id.
_ENDED = pattern("BOOT_FAIL|CANCELLED|COMPLET|DEADLINE|FAILED|NODE_FAIL|OUT_OF_MEMORY|PREEMPTED|TIMEOUT")
_ROW = pattern(r" *([0-9]+) +([A-Z_]+) +(\S+)(?: +([0-9]\S*)(?: +(\S+))?)? *")
_ONE_JOB = pattern(r"[0-9]+([_+][0-9]+)?")


class Squeue:
    def __init__(self) -> None:
        self._context = script_context()
        self._commands = SlurmCommands()
        self._earliest = 0.0
        self._routine = ROUTINE_SECONDS * random.uniform(1, 2)
        self._answers: dict[str, SlurmJob] = {}
        self._answered: dict[str, float] = {}  # when each job was last reported
        self._served: set[str] = set()  # the jobs that had a slurmstepd here at that time

    def query(
        self, now: float, processes: Iterable[ProcessSample]
    ) -> Callable[[], dict[str, SlurmJob]] | None:
        """A blocking call that asks Slurm, or None if none is due."""
        if self._context:
            return self._in_script
        if now < self._earliest:
            return None
        arrays, served = _jobs_among(processes)
        due = [job for job in arrays if self._is_due(now, job, job in served)]
        if not due:
            return None
        self._earliest = now + MIN_GAP_SECONDS * random.uniform(1, 2)
        # What may have ended comes first, then the jobs whose ids their tags do not settle.
        due.sort(key=lambda job: (job in served, self._answered.get(job, 0), arrays[job] == job))
        return functools.partial(self._ask, now, due, arrays, served)

    def shown_id(self, job: str) -> str | None:
        """The id that squeue shows for a job, such as 48213_7 for a task of an array."""
        answer = (self._rows(job, SHOWN_ID_SECONDS) or {}).get(job)
        return answer.shown_id if answer else None

    def close(self) -> None:
        self._commands.close()

    def _is_due(self, now: float, job: str, served: bool) -> bool:
        answer = self._answers.get(job)
        if not answer or now - self._answered.get(job, 0) >= self._routine:
            return True
        return served != (job in self._served) or not (served or answer.ended)

    def _in_script(self) -> dict[str, SlurmJob]:
        job = os.environ.get("SLURM_JOB_ID")
        return {job: SlurmJob(ended=True)} if job and self._context == "epilog_slurmd" else {}

    def _ask(
        self, now: float, due: list[str], arrays: Mapping[str, str], served: set[str]
    ) -> dict[str, SlurmJob]:
        """The state of each job that Slurm has answered for.

        An old answer that a job has ended is dropped when it is due again, since a job may be requeued.
        """
        fresh: dict[str, SlurmJob] = {}
        asked: set[str] = set()
        questions = [(job, question) for job in due for question in (arrays[job] or job, job)]
        for job, question in questions:
            if job in fresh or question in asked:
                continue
            if len(asked) == MAX_QUESTIONS or (rows := self._rows(question, TIMEOUT_SECONDS)) is None:
                break
            asked.add(question)
            # Slurm forgets a job a few minutes after it ends.
            fresh |= {question: SlurmJob(ended=True)} | rows
        kept = {job: old for job, old in self._answers.items() if not (old.ended and job in due)}
        self._answers = {job: answer for job, answer in (kept | fresh).items() if job in arrays}
        self._answered = {job: now if job in fresh else self._answered.get(job, 0) for job in self._answers}
        self._served = {job for job in self._answers if job in (served if job in fresh else self._served)}
        return self._answers

    def _rows(self, job: str, seconds: float) -> dict[str, SlurmJob] | None:
        """The job with this number, and the rest of its array or heterogeneous job if it leads one."""
        options = "--noheader", "--all", "--states=all", "--format=%A %T %e %i %u", f"--jobs={job}"
        if (output := self._commands.output("squeue", *options, seconds=seconds)) is None:
            return None
        rows = [_ROW.fullmatch(line) for line in output.splitlines()]
        if not all(rows):  # a job with no row counts as ended, so a site's wrapper must not pass for squeue
            return None
        return {
            row[1]: SlurmJob(
                ended=bool(_ENDED.match(row[2])),
                end_time=float(row[3]) if row[3].isdecimal() else None,
                shown_id=row[4] if _ONE_JOB.fullmatch(row[4] or "") else None,
                user=row[5],
            )
            for row in filter(None, rows)
        }


def _jobs_among(processes: Iterable[ProcessSample]) -> tuple[dict[str, str], set[str]]:
    """The numbers of the jobs here, and of those that a slurmstepd serves.

    Each job comes with the array that its tags name, its own number if they name none, or else nothing.
    """
    arrays: dict[str, str] = {}
    served = set()
    for process in processes:
        tags = process.launch.tags
        if number := job_served_by(process):
            served.add(number)
        elif tags and "SLURMD_NODENAME" in tags and _is_number(job := tags.get("SLURM_JOB_ID", "")):
            array = tags.get("SLURM_ARRAY_JOB_ID", "")
            arrays[job] = array if _is_number(array) else arrays.get(job, job)
    return dict.fromkeys(filter(_is_number, served), "") | arrays, served


def _is_number(text: str) -> bool:
    return text.isascii() and text.isdecimal() and 0 < int(text) < 1 << 31
