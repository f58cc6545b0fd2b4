"""What `jobtop run` ends after its job, and what it leaves to finish."""

import gzip
import os
import subprocess
import sys

import psutil
import pytest

from tests.support.needs import needs_program
from tests.support.processes import JOBTOP, WORKLOADS, is_alive, wait_until

OUTLIVERS = f"{sys.executable} {WORKLOADS / 'outlivers.py'}"
SLOW_COMPRESSOR = """
import gzip, os, time
with gzip.open("log.gz", "wt") as log, open("lines") as lines:
    for line in lines:
        while not os.path.exists("go"):
            time.sleep(0.05)
        log.write(line)
"""


@pytest.fixture
def run(spawn, tmp_path, home):
    """Returns what jobtop said, and the job's processes that are left."""

    def run(script, status, **options):
        command = JOBTOP, "run", "--", "bash", "-c", f"{script}\nexit {status}"
        with open(tmp_path / "said", "w") as said:
            options["env"] = {"XDG_CACHE_HOME": str(home)}
            job = spawn.command(*command, cwd=tmp_path, stderr=said, **options)
        assert job.wait(60) == status
        left = [process for process in psutil.process_iter() if in_session(process.pid, job.pid)]
        return (tmp_path / "said").read_text(), left

    return run


def in_session(pid, session):
    try:
        return os.getsid(pid) == session and is_alive(pid)
    except ProcessLookupError:
        return False


def test_after_success_background_work_goes_on_and_only_proven_orphans_end(run, tmp_path):
    os.mkfifo(tmp_path / "go")
    said, left = run(f"{OUTLIVERS} fork executor; {OUTLIVERS} fork sleeps; cat go >uploaded &", 0)

    assert "cleaned up 2 leftover processes" in said
    assert "left running: 3 leftover processes" in said
    assert sorted(process.cmdline()[-1] for process in left) == ["go", "sleeps", "sleeps"]
    (tmp_path / "go").write_text("all of it")
    wait_until(lambda: (tmp_path / "uploaded").read_text() == "all of it")


def test_after_success_a_fork_that_waits_for_a_signal_or_a_private_lock_stays(run):
    said, left = run(f"{OUTLIVERS} os waits_for_a_signal; {OUTLIVERS} os waits_for_itself", 0)

    assert ("cleaned up" in said, len(left)) == (False, 4)


def test_after_a_crash_each_reader_of_a_pipe_is_judged_by_itself(run, tmp_path):
    (tmp_path / "compress.py").write_text(SLOW_COMPRESSOR)
    script = f"""
        mkfifo lines; {sys.executable} compress.py & seq 1000 >lines
        echo config | {sys.executable} -c 'import time; print(input(), flush=True); time.sleep(80)' &
        seq 5000 | xargs -P2 -I@ sleep 80 &
    """
    with open(tmp_path / "job.log", "w") as log:
        _, left = run(script, 3, stdout=log)

    assert [process.cmdline()[-1] for process in left] == ["compress.py"]
    (tmp_path / "go").touch()
    wait_until(lambda: not is_alive(left[0].pid))
    assert gzip.decompress((tmp_path / "log.gz").read_bytes()).split()[-1] == b"1000"


@pytest.mark.component
def test_after_a_crash_every_stage_of_a_pipeline_to_a_file_stays(run, tmp_path):
    run("seq 3 > >(sh -c 'lines=$(cat); until [ -e go ]; do sleep .1; done; echo $lines' | cat >log)", 3)
    (tmp_path / "go").touch()
    wait_until(lambda: (tmp_path / "log").read_text() == "1 2 3\n")


def test_after_a_crash_workers_end_and_the_last_output_is_kept(run, tmp_path):
    said, left = run(f"exec > >(gzip >log.gz); seq 50000; {OUTLIVERS} os writes_now_and_then; sleep 600 &", 3)

    assert ("cleaned up 3 leftover processes" in said, left) == (True, [])
    assert gzip.decompress((tmp_path / "log.gz").read_bytes()).split()[-1] == b"50000"


@pytest.mark.component
def test_after_a_crash_a_slow_reader_finishes_and_an_idle_one_ends(run, tmp_path):
    run("echo last > >(sleep 6; cat >log)", 3)
    wait_until(lambda: (tmp_path / "log").exists() and (tmp_path / "log").read_text() == "last\n")
    assert run("echo | sleep 600 &", 3)[1] == []


@pytest.mark.component
@pytest.mark.parametrize("status", [0, 3])
def test_a_tmux_session_outlives_the_job_that_started_it(run, tmp_path, status):
    needs_program("tmux")
    said, _ = run("tmux -S socket new -d 'sleep 600'", status)

    assert "left running" in said
    assert subprocess.call(["tmux", "-S", "socket", "has-session"], cwd=tmp_path) == 0


@pytest.mark.component
def test_after_a_crash_a_server_that_made_itself_a_daemon_stays(run, tmp_path):
    needs_program("ssh-agent")
    run("ssh-agent -a socket >/dev/null", 3)

    keys = subprocess.run(
        ["ssh-add", "-l"], env=os.environ | {"SSH_AUTH_SOCK": "socket"}, cwd=tmp_path, check=False
    )
    assert keys.returncode == 1  # it answered that it has none
