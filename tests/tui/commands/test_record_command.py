import contextlib
import json
import os
import resource
import signal
import subprocess
import sys
import time

import msgspec
import pytest

from jobtop.errors import BadInputError
from jobtop.units import MIB
from tests.support.needs import RIGS, needs_program, needs_root
from tests.support.processes import JOBTOP, WORKLOADS, run_jobtop, wait_until
from tests.support.recordings import read, report_of

FAST = ("--interval", "0.1")


@pytest.fixture
def file(tmp_path):
    return tmp_path / "job.jobtop"


def wait_for_samples(file, count):
    def enough():
        with contextlib.suppress(BadInputError):
            return len(samples := read(file)) >= count and samples

    return wait_until(enough, 60, every=0.1)


def test_sigkill_loses_no_sample_that_was_readable_and_the_file_is_continued(spawn, file):
    job = spawn("ballast", 10, 0)
    for _ in range(2):
        started = time.time()
        recorder = spawn.command(JOBTOP, "record", file, "--attach", job.pid, "--interval", 0.05)
        wait_until(lambda started=started: wait_for_samples(file, 5)[0].time > started)
        seen = wait_for_samples(file, 5)
        recorder.kill()
        recorder.wait()
        assert [sample.clock for sample in read(file)][: len(seen)] == [sample.clock for sample in seen]
    report = json.loads(run_jobtop("report", file, "--json").stdout)
    assert report["cause"] == "unknown"
    assert "stops abruptly" in report["summary"]
    assert len(report["evidence"]["Other parts"]) == 1


def test_a_save_that_was_cut_half_way_is_rolled_back(spawn, file):
    job = spawn("ballast", 10, 0)
    run_jobtop("record", file, "--attach", job.pid, "--seconds", 0)
    half_way = """
import os, sqlite3, sys
database = sqlite3.connect(sys.argv[1], isolation_level=None)
database.executescript("PRAGMA journal_mode=PERSIST; PRAGMA synchronous=OFF; PRAGMA cache_size=1; BEGIN;"
    "UPDATE samples SET data = zeroblob(100000)")
os.kill(os.getpid(), 9)
"""
    size = file.stat().st_size
    subprocess.run([sys.executable, "-c", half_way, file], check=False)
    assert file.stat().st_size > size
    assert run_jobtop("report", file).returncode == 0


def test_it_ends_with_the_job_and_holds_the_kill_that_another_jobtop_made(spawn, file):
    job = spawn("ballast", 10, 0)
    recorder = spawn.command(JOBTOP, "record", file, "--attach", job.pid, *FAST)
    wait_for_samples(file, 2)
    assert run_jobtop("record", file).returncode == 3
    assert "still running" in report_of(file).summary
    assert run_jobtop("kill", job.pid, "--yes").returncode == 0
    assert recorder.wait(60) == 0
    report = report_of(file)
    assert (report.cause, report.signal) == ("signalled", signal.SIGTERM)
    assert f"jobtop kill of python {job.pid}" in report.evidence["Actions"][0].replace("python3", "python")


def test_a_snapshot_starts_from_the_recorder_in_the_default_place(spawn, home):
    job = spawn("leak", 2, 200)
    recorder = spawn.command(JOBTOP, "record", "--attach", job.pid, *FAST, stderr=subprocess.PIPE)
    file = recorder.stderr.readline().split()[-1]
    assert file.startswith(str(home))

    def forecast():
        result = run_jobtop("snapshot", "--json", "--attach", job.pid, "--limit", "250M")
        return next(limit for limit in json.loads(result.stdout)["limits"] if limit["kind"] == "manual")[
            "forecast"
        ]

    wait_for_samples(file, 50)
    assert wait_until(forecast, 60, every=1)["seconds"] < 200
    recorder.terminate()
    assert recorder.wait(60) == 0
    assert "The recorder was stopped" in report_of(file).summary
    assert forecast() is None


@pytest.mark.isolated
def test_the_jobs_are_the_same_with_a_nodes_history_as_without(spawn, file, tmp_path):
    jobs = [spawn("ballast", 10, 1).pid for _ in range(2)]
    spawn.command("sh", "-c", '"$@"; exit', "sh", JOBTOP, "record", file, *FAST)
    wait_for_samples(file, 10)
    found = []
    for env in {}, {"XDG_STATE_HOME": str(tmp_path)}:
        snapshot = json.loads(run_jobtop("snapshot", "--json", env=env).stdout)
        found.append(
            {job["id"]: sorted(job["pids"]) for job in snapshot["jobs"] if min(job["pids"]) <= max(jobs)}
        )
    assert found[0] == found[1]


def test_no_secret_is_recorded(file):
    job = [sys.executable, "-c", "import time; time.sleep(1)", "--api-key", "flag-secret"]
    env = {"CLEARML_API_SECRET_KEY": "variable-secret", "SLURM_JOB_NAME": "train-llm"}
    run_jobtop("run", *FAST, "--record", file, "--", *job, env=env)
    recorded = msgspec.json.encode(read(file))
    assert b"--api-key" in recorded
    assert b"train-llm" in recorded
    assert b"-secret" not in recorded + file.read_bytes()


def test_a_refused_recording_never_stops_the_job(file):
    file.write_text("my results\n")
    result = run_jobtop("run", "--record", file, "--", "sh", "-c", "echo ran; exit 7")
    assert (result.returncode, result.stdout, file.read_text()) == (7, "ran\n", "my results\n")
    assert result.stderr.count("the job runs without a recording") == 1


def test_a_full_disk_stops_the_recording_with_one_message_and_never_the_job(spawn, file):
    command = JOBTOP, "run", "--interval", 0.05, "--record", file, "--", "sh", "-c", "read line; exit 7"
    job = spawn.command(*command, stderr=subprocess.PIPE)
    wait_for_samples(file, 1)
    resource.prlimit(job.pid, resource.RLIMIT_FSIZE, (file.stat().st_size,) * 2)
    assert "has stopped" in job.stderr.readline()
    _, rest = job.communicate("\n", timeout=60)
    assert job.returncode == 7
    assert "has stopped" not in rest
    assert "exited with code 7" in rest
    assert report_of(file).cause == "unknown"


@pytest.mark.parametrize(
    ("workload", "grown"), [(("leak", 50), "of heap"), (("copying_workers", 60, 12), "workers' copies")]
)
@pytest.mark.component
def test_a_real_oom_kill_is_warned_of_and_explained(make_cgroup, file, workload, grown):
    cgroup = make_cgroup(200 * MIB)
    job = sys.executable, WORKLOADS / f"{workload[0]}.py", *workload[1:]
    result = run_jobtop("run", *FAST, "--record", file, "--", *job, preexec_fn=cgroup.enter)
    report = json.loads(run_jobtop("report", file, "--json").stdout)
    assert result.returncode in {1, 137}  # a worker's death makes its parent exit
    assert report["cause"] == ("oom-killed" if result.returncode == 137 else "exited")
    assert 150 * MIB < report["peak_memory"] <= report["limit"] == 200 * MIB
    assert grown in report["summary"]
    assert -1 < result.stderr.find("warning: memory is near its limit") < result.stderr.find("OOM-killed")
    assert "at the 200M limit of cgroup" in result.stderr


def test_an_oom_kill_before_the_first_sample_is_still_on_record(make_cgroup, file):
    result = run_jobtop(
        "run", "--record", file, "--", "tail", "/dev/zero", preexec_fn=make_cgroup(80 * MIB).enter
    )
    report = report_of(file)
    assert (result.returncode, report.cause, report.limit) == (137, "oom-killed", 80 * MIB)


def test_tmpfs_files_are_named_as_the_cause_of_a_real_oom_kill(spawn, make_cgroup, file):
    job = spawn.command(
        "sh", "-c", 'read line; exec "$@"', "sh", sys.executable, WORKLOADS / "tmpfs_filler.py", 60,
        preexec_fn=make_cgroup(150 * MIB).enter,
    )  # fmt: skip
    recorder = spawn.command(JOBTOP, "record", file, "--attach", job.pid, *FAST)
    wait_for_samples(file, 1)
    print(file=job.stdin, flush=True)
    assert recorder.wait(60) == 0
    report = report_of(file)
    assert (report.cause, report.limit) == ("oom-killed", 150 * MIB)
    assert "shared memory or tmpfs files" in report.summary
    assert "heap" not in report.summary


IN_THE_VM = """
mkdir /dev/shm/recordings; cd /sys/fs/cgroup
for group in 0 1; do
    mkdir job$group; echo 200M >job$group/memory.max; echo $group >job$group/memory.oom.group
    (echo 0 >job$group/cgroup.procs
     exec "$JOBTOP" run --record /dev/shm/recordings/$group -- "$@" 2>/dev/shm/log >&2)
done
tail -n 1 /dev/shm/log
tar -cC /dev/shm/recordings .
"""


@pytest.mark.component
@pytest.mark.timeout(420)
def test_real_oom_kills_on_cgroup_v2_with_and_without_the_recorder_surviving(tmp_path):
    needs_root()
    needs_program("qemu-system-x86_64")
    # It rests until the recorder, which is slow to start under emulation, has made its journal.
    job = 'until ls /dev/shm/recordings/*-journal; do sleep 1; done; exec "$@"'
    command = (
        "bash",
        "-c",
        IN_THE_VM,
        "bash",
        "sh",
        "-c",
        job,
        "sh",
        sys.executable,
        WORKLOADS / "leak.py",
        "8",
    )
    env = os.environ | {"JOBTOP": JOBTOP, "VM_TIMEOUT": "400"}
    output = subprocess.run([RIGS / "in-cgroup2-vm", *command], env=env, stdout=subprocess.PIPE, check=True)
    last_words, _, archive = output.stdout.partition(b"\n")
    subprocess.run(["tar", "-xC", tmp_path], input=archive, check=True)
    alone, together = (json.loads(run_jobtop("report", tmp_path / name, "--json").stdout) for name in "01")
    assert (alone["cause"], alone["signal"], alone["limit"]) == ("oom-killed", 9, 200 * MIB)
    assert "at the 200M limit of cgroup /job0" in alone["summary"]
    assert "of heap" in alone["summary"]
    assert b"warning: memory is near its limit" in last_words
    assert (together["cause"], together["limit"]) == ("unknown", 200 * MIB)
    assert together["peak_memory"] > 160 * MIB
    assert "fits an OOM kill that took the recorder too" in together["summary"]
