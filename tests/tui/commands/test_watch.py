import json
import shlex
import subprocess
import sys

from tests.support.metadata import sacred_run
from tests.support.processes import JOBTOP, run_jobtop, wait_until

ZOMBIE = "import os; os.fork() or os._exit(0); print(flush=True); input()"


def test_watch_prints_one_snapshot_a_line(spawn):
    pid = spawn.command("sleep", "60").pid
    lines = run_jobtop("watch", "--json", "--count", 3, "--interval", 0.1, "-p", pid).stdout.splitlines()
    assert [json.loads(line)["processes"][0]["pid"] for line in lines] == [pid] * 3


def test_watch_ends_quietly_when_its_reader_does(spawn):
    watch = spawn.command(JOBTOP, "watch", "--json", "--interval", 0.1, stderr=subprocess.PIPE)
    watch.stdout.readline()
    watch.stdout.close()
    assert watch.stderr.read() == ""


def test_on_finding_runs_once_for_each_finding_with_json_and_no_shell(spawn, tmp_path):
    parent, log = spawn.command(sys.executable, "-c", ZOMBIE), tmp_path / "a $(b);c"
    parent.stdout.readline()
    hook = shlex.join(["tee", "-a", str(log)])
    result = run_jobtop(
        "watch", "--json", "--count", 25, "--interval", 0.2, "-p", parent.pid, "--on-finding", hook
    )
    kinds = [json.loads(line)["kind"] for line in log.read_text().splitlines()]
    assert kinds.count("zombies") == 1
    assert len(result.stdout.splitlines()) == 25


def test_each_file_that_turns_stale_is_announced_once(spawn, tmp_path):
    log, first = tmp_path / "log", sacred_run(tmp_path / "runs/1")
    options = ["--interval", 0.1, "-p", spawn.command("cat").pid, "--metadata", tmp_path / "runs"]
    hook = shlex.join(["sh", "-c", 'cat >> "$0"', str(log)])
    watch = spawn.command(JOBTOP, "watch", *options, "--on-finding", hook)
    assert "1/run.json is stale" in watch.stdout.readline()
    second = sacred_run(tmp_path / "runs/2")
    assert watch.stdout.readline().endswith(f"it is over (new: {second})\n")
    wait_until(lambda: log.exists() and log.read_text().count("\n") == 2)
    told = [json.loads(line) for line in log.read_text().splitlines()]
    assert [facts["new_subjects"] for facts in told] == [[str(first)], [str(second)]]
    assert told[1]["evidence"][0].startswith(str(second))
