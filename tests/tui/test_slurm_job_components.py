"""`--slurm-job` on a real two-node Slurm, for the jobs that a plain step cannot enter."""

import subprocess

import pytest

from tests.support.needs import RIGS, needs_program, needs_root
from tests.support.processes import JOBTOP

SCRIPT = r"""
cat >note <<'END'
#!/bin/sh
echo "$SLURMD_NODENAME:$SLURM_STEP_GPUS" >>steps
END
chmod +x note
submit() {
    sbatch --parsable -o /dev/null "$@"
    while squeue -h -o %T | grep -qv RUNNING; do sleep 0.2; done
}
steps() { : >steps; "$0" --slurm-job "$1" --remote-command ./note snapshot 2>/dev/null; sort steps | xargs; }
uneven=$(submit -N2 --gpus=3 --wrap 'sleep 120')
steps "$uneven"
parts=$(submit -w node1 : -w node2 --wrap 'srun sleep 121 : sleep 121')
steps "$parts"; steps "$parts+1"
until [ "$(pgrep -cf '^/usr/bin/sleep 121')" = 2 ]; do sleep 0.2; done
"$0" kill --job "$parts+1" --dry-run | head -n 1 | cut -d , -f 1
"""


@pytest.mark.component
@pytest.mark.timeout(200)
def test_a_step_gets_its_nodes_gpus_and_enters_each_part_of_a_heterogeneous_job(tmp_path):
    needs_root()
    needs_program("slurmctld")
    command = [RIGS / "with-slurm", "bash", "-c", SCRIPT, JOBTOP]
    output = subprocess.check_output(command, cwd=tmp_path, text=True, timeout=180)
    assert output.splitlines() == [
        "node1:0,1 node2:0",
        "node1: node2:",
        "node2:",
        "SIGTERM to 1 process of slurm:2+1",
    ]
