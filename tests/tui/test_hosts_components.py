"""Other hosts through a real sshd and a real Slurm."""

import json
import re
import subprocess
import sys

import psutil
import pytest

from tests.support.hosts import start_sshd
from tests.support.needs import RIGS, needs_program, needs_root
from tests.support.processes import JOBTOP, WORKLOADS, is_alive, run_jobtop, wait_until
from tests.support.terminal import Terminal

pytestmark = pytest.mark.component

IN_SLURM = """
set -u
jobtop=$0 python=$1 ballast=$2
PATH=${jobtop%/*}:$PATH
job=$(sbatch --parsable -N2 --mem=1G -J train -o log --wrap "srun $python $ballast 200 0")
until [ "$(grep -c ready log 2>/dev/null)" = 2 ]; do sleep 0.2; done
SLURM_NTASKS=8 SLURM_LABELIO=1 jobtop --slurm-job $job snapshot --json >snapshots
jobtop --slurm-job $job >text
jobtop --slurm-job 999 snapshot 2>unknown
jobtop --slurm-job $job kill --job $job --yes 2>several
jobtop --slurm-job $job --remote-command absent check 2>missing
jobtop --slurm-job $job watch --json --count 2 >watched
for _ in $(seq 100); do squeue -hs -o %j | grep -q jobtop || break; sleep 0.2; done
squeue -hs -o %j >steps
pid=$(pgrep -nf "^$python $ballast")
jobtop --slurm-job $job --host node2 kill $pid --yes --json >killed
"""


def remote_jobtops():
    return [p for p in psutil.process_iter(["cmdline"]) if "--serve" in (p.info["cmdline"] or ())]


@pytest.mark.isolated
def test_ssh_reaches_the_hosts_that_it_can_and_says_why_not_the_others(spawn, tmp_path):
    env, pid = start_sshd(spawn, tmp_path), spawn.command("sleep", "120").pid
    folder = tmp_path / "a b;$(touch pwned)"
    folder.mkdir()
    remote = "--remote-command", f"true && {JOBTOP}"
    result = run_jobtop(
        "--host",
        "gpu[01-02],locked,unknown,closed",
        *remote,
        "--metadata",
        folder,
        "snapshot",
        "--json",
        env=env,
    )
    assert sorted(json.loads(line)["host"] for line in result.stdout.splitlines()) == ["gpu01", "gpu02"]
    assert re.search(r"locked: needs a password or key: .*Permission denied", result.stderr)
    assert "unknown: host key not trusted" in result.stderr
    assert re.search(r"closed: down: .*Connection refused", result.stderr)
    assert result.returncode == 1
    assert "gpu01: no jobtop" in run_jobtop("--host", "gpu01", "--remote-command", "absent", env=env).stderr
    assert run_jobtop("--host", "gpu01", *remote, "kill", pid, "--yes", env=env).returncode == 0
    assert not is_alive(pid)


@pytest.mark.isolated
@pytest.mark.parametrize("ending", ["quit", "kill"])
def test_the_overview_leaves_no_process_behind_an_sshd(spawn, tmp_path, ending):
    env = start_sshd(spawn, tmp_path)
    with Terminal(JOBTOP, "--host", "gpu[1-3],locked", "--remote-command", JOBTOP, env=env) as terminal:
        terminal.wait_for(r"locked +needs a password.*(\n gpu\d .*\d[GM] .*){3}")
        assert len(remote_jobtops()) >= 3
        terminal.type("q") if ending == "quit" else terminal.process.kill()
        terminal.wait_for_exit()
    wait_until(lambda: not remote_jobtops())
    assert not list(tmp_path.glob("*.socket"))  # of a master, which the config asks to persist


@pytest.mark.timeout(240)
def test_a_slurm_job_is_reached_on_its_nodes_and_totalled(tmp_path):
    needs_root()
    needs_program("slurmctld")
    script = "bash", "-c", IN_SLURM, JOBTOP, sys.executable, WORKLOADS / "ballast.py"
    subprocess.run([RIGS / "with-slurm", *script], cwd=tmp_path, check=True)
    output = {file.name: file.read_text() for file in tmp_path.iterdir()}
    snapshots = [json.loads(line) for line in output["snapshots"].splitlines()]
    assert sorted(snapshot["host"] for snapshot in snapshots) == ["node1", "node2"]
    assert all("slurm:1" in [job["id"] for job in snapshot["jobs"]] for snapshot in snapshots)
    assert re.search(r"^slurm:1 train  on 2 of 2 hosts ", output["text"], re.MULTILINE)
    assert "Invalid job id" in output["unknown"]
    assert "one host" in output["several"]
    assert output["missing"].count("no jobtop") == 2
    assert len(output["watched"].splitlines()) == 4
    assert "jobtop" not in output["steps"]
    assert len(json.loads(output["killed"])["ended"]) == 1
