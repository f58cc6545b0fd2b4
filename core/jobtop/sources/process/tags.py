"""The only environment variables that jobtop keeps. Secrets share their prefixes, so names are exact."""

import re

NAMES = (
    "SLURM_JOB_ID",
    "SLURM_JOB_NAME",
    "SLURM_JOB_END_TIME",
    "SLURM_ARRAY_JOB_ID",  # these four give the id that squeue shows
    "SLURM_ARRAY_TASK_ID",
    "SLURM_HET_SIZE",
    "SLURM_JOB_ID_HET_GROUP_0",
    "SLURM_JOB_GPUS",
    "SLURM_STEP_GPUS",
    "SLURMD_NODENAME",  # Slurm itself started it, which is not so below salloc's shell
    "SLURM_SCRIPT_CONTEXT",  # a prolog or an epilog, which names a job and is no part of it
    "CLEARML_TASK_ID",
    "CLEARML_WORKER_ID",  # an agent started it
    "CLEARML_PROC_MASTER_ID",  # PID:TASK, which a task's main process passes to its children
    "SLURM_PROCID",
    "SLURM_LOCALID",
    "SLURM_STEP_ID",
    "SLURM_STEP_NUM_TASKS",  # a batch script has a SLURM_PROCID too, but not this
    "OMPI_COMM_WORLD_RANK",
    "OMPI_COMM_WORLD_SIZE",
    "OMPI_COMM_WORLD_LOCAL_RANK",
    "OMPI_COMM_WORLD_LOCAL_SIZE",
    "PMIX_NAMESPACE",  # tells one mpirun's ranks from another's
    "PMI_RANK",  # these four are set by Hydra, the launcher of MPICH and Intel MPI
    "PMI_SIZE",
    "MPI_LOCALRANKID",
    "MPI_LOCALNRANKS",
    "TORCHELASTIC_RESTART_COUNT",
    "MASTER_PORT",  # tells one torchrun's ranks from another's
    "LOCAL_RANK",
    "LOCAL_WORLD_SIZE",
    "RANK",
    "WORLD_SIZE",
    "CROSS_RANK",  # these two are DeepSpeed's
    "LOCAL_SIZE",
    "NODE_RANK",  # Lightning's, which sets no RANK
    "PBS_JOBID",  # these two name a job, and under them mpirun's ranks are not its children
    "LSB_JOBID",
    "PBS_JOBNAME",
    "LSB_JOBNAME",
    "LSB_JOBINDEX",
    "CUDA_VISIBLE_DEVICES_ORIG",  # LSF's GPUs, as the node numbers them
    "CUDA_VISIBLE_DEVICES",
    "NVIDIA_VISIBLE_DEVICES",  # a container's
    "JOBTOP_RUN",
    "JPY_SESSION_NAME",  # the notebook of a Jupyter kernel
)
MAX_VALUE = 128
MAX_DEVICES = 16 * 41  # as many UUIDs, with their commas

# Only a notebook's name is kept, which a long path would push past the cut.
_TAG = re.compile(
    rb"\0(%b)=(?:(?<=JPY_SESSION_NAME=)[^\0]*/)?((?<=VISIBLE_DEVICES=)[^\0]{1,%d}|[^\0]{1,%d})"
    % ("|".join(NAMES).encode(), MAX_DEVICES, MAX_VALUE)
)


def tags_in(environ: bytes) -> dict[str, str]:
    return {name.decode(): value.decode(errors="replace") for name, value in _TAG.findall(b"\0" + environ)}
