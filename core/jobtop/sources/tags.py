"""The only environment variables that jobtop keeps. Secrets share their prefixes, so names are exact."""

import re

NAMES = (
    "SLURM_JOB_ID",
    "SLURM_JOB_NAME",
    "SLURM_STEP_ID",
    "SLURM_JOB_END_TIME",
    "CLEARML_TASK_ID",
    "JOBTOP_RUN",
)
LONGEST_VALUE = 128

_TAG = re.compile(rb"\0(%b)=([^\0]{1,%d})" % ("|".join(NAMES).encode(), LONGEST_VALUE))


def tags_in(environ: bytes) -> dict[str, str]:
    return {name.decode(): value.decode(errors="replace") for name, value in _TAG.findall(b"\0" + environ)}
