"""A kill on real PyTorch, Open MPI and Slurm."""

import json
import subprocess
from pathlib import Path

import psutil
import pytest

from tests.support.killing import kill, pids_of
from tests.support.needs import RIGS, needs_installed, needs_program, needs_root
from tests.support.processes import JOBTOP, WORKLOADS, is_alive

pytestmark = pytest.mark.component


@pytest.mark.isolated
def test_a_data_loader_leaves_no_process_and_nothing_in_dev_shm(spawn):
    job = spawn.command(needs_installed("torch", "bin/python"), WORKLOADS / "shm_loader.py")
    job.stdout.readline()
    members = [psutil.Process(job.pid), *psutil.Process(job.pid).children(recursive=True)]
    files = {
        Path(mapped.path) for mapped in members[0].memory_maps() if mapped.path.startswith("/dev/shm/torch")
    }
    assert any(file.exists() for file in files)
    outcome = kill(job.pid, grace=0)
    assert pids_of(outcome.ended) >= pids_of(members)
    assert not any(file.exists() for file in files)


@pytest.mark.isolated
def test_mpi_ranks_in_their_own_groups_end_even_when_they_ignore_sigterm(spawn, tmp_path):
    launch = [needs_program("mpirun"), "--allow-run-as-root", "--oversubscribe", "-n", 3]
    job = spawn.command(
        *launch, "sh", "-c", "trap '' TERM; echo $$; sleep 120", env={"TMPDIR": str(tmp_path)}
    )
    ranks = [int(job.stdout.readline()) for _ in range(3)]
    assert kill(job.pid, grace=0.2).survivors == ()
    assert not any(map(is_alive, [job.pid, *ranks]))


SLURM = """
job() { sbatch --parsable --mem=100 -o /dev/null -w node1 --wrap "srun sh -c 'touch $1; exec sleep 120'"; }
one=$(job one); other=$(job other)
until [ -e one -a -e other ]; do sleep 0.1; done
"$0" kill --job "$one" --yes --json
while [ -n "$(squeue -h -j "$one")" ]; do sleep 0.1; done
squeue -h -j "$other" -o %T
"""


def test_a_slurm_job_ends_and_its_neighbour_runs_on(tmp_path):
    needs_root()
    needs_program("slurmctld")
    command = [RIGS / "with-slurm", "sh", "-ec", SLURM, JOBTOP]
    report, neighbour = subprocess.check_output(command, cwd=tmp_path, text=True, timeout=100).splitlines()
    report = json.loads(report)
    assert (len(report["ended"]) >= 3, report["survivors"], neighbour) == (True, [], "RUNNING")
    assert any("scancel" in note for note in report["notes"])
