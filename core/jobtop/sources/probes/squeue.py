"""Asks Slurm whether the jobs that processes here name are still running. Thousands of nodes may ask."""

import functools
import os
import random
import re
import shutil
import subprocess
from collections.abc import Callable, Iterable

from jobtop.sample import ProcessSample, SlurmJob

MIN_GAP_SECONDS = 30  # between queries, even after a job has come or gone
ROUTINE_SECONDS = 10 * 60  # while nothing here changes, only a job's time limit can
TIMEOUT_SECONDS = 20
SHOWN_ID_SECONDS = 3  # a person is waiting for a plan
MAX_JOBS = 500

# In any other state the job runs, or will run again under the same id.
_ENDED = re.compile("BOOT_FAIL|CANCELLED|COMPLET|DEADLINE|FAILED|NODE_FAIL|OUT_OF_MEMORY|PREEMPTED|TIMEOUT")
_ROW = re.compile(r" *[0-9]+ +[A-Z_]+ +\S+ *")
_ID_ROW = re.compile(r" *[0-9]+ +[0-9]\S* *")


class Squeue:
    def __init__(self) -> None:
        # Slurm's manual warns against calling it from a prolog or an epilog, which is told what it needs.
        self._context = os.environ.get("SLURM_SCRIPT_CONTEXT")
        self._asked_about: tuple[set[str], set[int]] = set(), set()
        self._earliest = self._routine = 0.0
        self._answers: dict[str, SlurmJob] = {}
        self._running: subprocess.Popen[str] | None = None

    def query(
        self, now: float, processes: Iterable[ProcessSample]
    ) -> Callable[[], dict[str, SlurmJob]] | None:
        """A blocking call that asks Slurm, or None if none is due."""
        if self._context:
            return self._in_script
        jobs, steps = set(), set()
        for process in processes:
            if process.launch.tags and "SLURMD_NODENAME" in process.launch.tags:
                jobs.add(process.launch.tags.get("SLURM_JOB_ID", ""))
            elif process.name == "slurmstepd":
                steps.add(process.pid)
        jobs = {job for job in jobs if job.isascii() and job.isdecimal() and 0 < int(job) < 1 << 31}
        changed = not jobs <= self._asked_about[0] or not steps >= self._asked_about[1]
        unsettled = not steps and not all(job in self._answers and self._answers[job].ended for job in jobs)
        if not jobs or now < self._earliest or not (changed or unsettled or now >= self._routine):
            return None
        self._asked_about = jobs, steps
        self._earliest = now + MIN_GAP_SECONDS * random.uniform(1, 2)
        self._routine = now + ROUTINE_SECONDS * random.uniform(1, 2)
        return functools.partial(self._ask, sorted(jobs)[:MAX_JOBS])

    def close(self) -> None:
        if running := self._running:
            running.kill()

    def _in_script(self) -> dict[str, SlurmJob]:
        job = os.environ.get("SLURM_JOB_ID")
        return {job: SlurmJob(ended=True)} if job and self._context == "epilog_slurmd" else {}

    def _ask(self, jobs: list[str]) -> dict[str, SlurmJob]:
        """Each job's state, or nothing if Slurm does not answer.

        Old answers are dropped: a job may be requeued.
        """
        rows = self._rows(jobs, "%A %T %e", _ROW, TIMEOUT_SECONDS)
        self._answers = {}
        if rows is not None:
            reported = {
                row[0]: SlurmJob(bool(_ENDED.match(row[1])), float(row[2]) if row[2].isdecimal() else None)
                for row in rows
            }
            # Slurm forgets a job a few minutes after it ends.
            self._answers = {job: reported.get(job, SlurmJob(ended=True)) for job in jobs}
        return self._answers

    def shown_id(self, job: str) -> str | None:
        """The id that squeue shows for a job, such as 48213_7 for a task of an array."""
        rows = self._rows([job], "%A %i", _ID_ROW, SHOWN_ID_SECONDS) or ()
        return next((shown for number, shown in rows if number == job), None)

    def _rows(
        self, jobs: list[str], columns: str, row: re.Pattern[str], seconds: float
    ) -> list[list[str]] | None:
        if not (squeue := shutil.which("squeue")):
            return None
        # A user's own filters, such as SQUEUE_USERS, or another cluster would hide a running job.
        hiding = "SQUEUE_", "SLURM_CLUSTERS"
        environment = {name: value for name, value in os.environ.items() if not name.startswith(hiding)}
        try:
            self._running = running = subprocess.Popen(
                [
                    squeue,
                    "--noheader",
                    "--all",
                    "--states=all",
                    f"--format={columns}",
                    f"--jobs={','.join(jobs)}",
                ],
                env=environment | {"SLURM_TIME_FORMAT": "%s"},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                text=True,
                errors="replace",
            )
        except OSError:
            return None
        with running:
            try:
                output, errors = running.communicate(timeout=seconds)
            except subprocess.TimeoutExpired:
                running.kill()
                return None
        if running.returncode:
            return [] if "Invalid job id specified" in errors else None
        # A job with no row counts as ended, so what a site's wrapper prints must not pass for rows.
        lines = output.splitlines()
        return [line.split() for line in lines] if all(map(row.fullmatch, lines)) else None
