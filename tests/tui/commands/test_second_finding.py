"""What goes wrong a second time reaches `--on-finding`, while the first finding stands."""

import json
import shlex
import sys

import pytest

from tests.support.processes import JOBTOP, wait_until

pytestmark = pytest.mark.component

EACH_LINE = 'echo; while read _; do "$0" -c "$1"; done'


@pytest.fixture
def told(spawn, tmp_path):
    """Runs a program twice from one shell under a watch, and gives what the watch told of that kind."""
    log = tmp_path / "log"
    log.touch()

    def run_twice(kind, program, **options):
        def findings():
            lines = log.read_text().split("\n")[:-1]
            return [finding for finding in map(json.loads, lines) if finding["kind"] == kind]

        shell = spawn.command("sh", "-c", EACH_LINE, sys.executable, program, **options)
        shell.stdout.readline()
        hook = shlex.join(["sh", "-c", 'cat >> "$0"', str(log)])
        watch = f'exec "$0" watch --json --interval 0.2 -p {shell.pid} --on-finding "$1" > "$2"'
        spawn.command("sh", "-c", watch, JOBTOP, hook, snapshots := tmp_path / "snapshots")
        wait_until(lambda: snapshots.exists() and snapshots.stat().st_size)
        for count in (1, 2):
            print(file=shell.stdin, flush=True)
            wait_until(lambda count=count: len(findings()) >= count)
        seen = snapshots.read_text().count("\n")
        wait_until(lambda: snapshots.read_text().count("\n") > seen + 3)
        return findings()

    return run_twice


def test_a_second_oom_kill(told, make_cgroup):
    first, second = told("oom-killed", "b'x' * (256 << 20)", preexec_fn=make_cgroup(64 << 20).enter)
    assert first["id"] != second["id"]


def test_a_second_set_of_orphans_from_the_same_shell(told, write_config):
    write_config("[findings]\norphan_after = 0")
    crash = (
        "import concurrent.futures, multiprocessing, os, time;"
        "pool = concurrent.futures.ProcessPoolExecutor(2, multiprocessing.get_context('spawn'));"
        "list(pool.map(time.sleep, [1, 1])); os.kill(os.getpid(), 9)"
    )
    first, second = told("orphans", crash)
    assert second["subjects"] == sorted(first["new_subjects"] + second["new_subjects"])
