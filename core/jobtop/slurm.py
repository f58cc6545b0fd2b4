"""The marks that Slurm leaves on processes."""

import re

from jobtop.sample.process import ProcessSample

# The values of SLURM_SCRIPT_CONTEXT in a job's own task, where a TaskProlog or an SrunProlog leaves it set.
TASK_CONTEXTS = frozenset({"", "prolog_task", "prolog_srun"})
_STEP_TITLE = re.compile(r"slurmstepd: \[([0-9]+)\.")


def job_served_by(process: ProcessSample) -> str | None:
    """The number of a slurmstepd's job. Anyone can take its title, so only root's counts."""
    if process.name != "slurmstepd" or process.uid:
        return None
    title = _STEP_TITLE.match(" ".join(process.launch.command))
    return title and title[1]
