"""One job's samples, and so its recording, hold nothing of anyone else."""

import contextlib
import sqlite3
import subprocess
import sys

import pytest
from msgspec.structs import replace

from jobtop.analysis.analyser import Analyser
from jobtop.config import Config
from jobtop.recording.format import Origin, to_json
from jobtop.recording.recorder import Recorder
from jobtop.sample.gpu import GpuProcess, GpuReading, GpuSample
from jobtop.sample.tick import CgroupSample, MetadataFile, OomKill, Sample
from jobtop.sources.attached.own_job import OwnJob
from jobtop.units import MIB
from tests.support.processes import JOBTOP, wait_until
from tests.support.recordings import read, report_of
from tests.support.samples import HOST, START, findings_of, process

HOME, THEIRS = "/slurm/job_1", "/slurm/job_2"
ROOT = process(10, cgroup=HOME, start_time=START - 5)


def sample(tick, kills=0, above=0, **fields):
    cgroups = CgroupSample(HOME, oom_kills=kills), CgroupSample("/slurm", oom_kills=kills + above)
    changed = () if tick else (ROOT,)
    return Sample(START + tick, START + tick, HOST, changed, cgroups=cgroups, attached=ROOT.id, **fields)


def second(outside=(), **fields):
    """The second sample as it is recorded, and its OOM findings."""
    own, analyser = OwnJob(), Analyser(Config())
    analyser.analyse(own.only(sample(0), outside))
    kept = own.only(sample(1, **fields), outside)
    return kept, findings_of(analyser.analyse(kept), "oom-killed")


def kill(pid, cgroup, clock=START + 1):
    return OomKill(clock, pid, "victim", 1234, 5 * MIB, cgroup, "/slurm")


@pytest.mark.parametrize("cgroup", [THEIRS, None])
def test_a_kill_in_another_job_is_left_out_though_it_was_at_a_limit_that_they_share(cgroup):
    kept, findings = second(above=1, oom_kills=(kill(99, cgroup),))
    assert (kept.oom_kills, findings) == ((), [])


@pytest.mark.parametrize("pid", [ROOT.pid, 11, None])
def test_a_kill_in_the_jobs_own_cgroup_is_kept_whole_even_if_no_sample_saw_the_victim(pid):
    kept, findings = second(kills=1, oom_kills=(kill(pid, HOME),))
    assert (kept.oom_kills, len(findings)) == ((kill(pid, HOME),), 1)


@pytest.mark.parametrize(("outside", "found"), [({99}, 0), (set(), 1)])
def test_in_a_shared_cgroup_a_victim_is_named_only_if_it_is_the_jobs(outside, found):
    kept, findings = second(outside, kills=1, oom_kills=(kill(99, HOME),), outside_cgroups=frozenset({HOME}))
    assert [(k.pid, k.name, k.uid, k.held) for k in kept.oom_kills] == [(None, "", None, None)]
    assert len(findings) == found


def test_a_kill_from_before_the_job_is_left_out_of_the_cgroup_that_it_inherits():
    earlier, ours = kill(7, HOME, START - 60), kill(8, HOME, START - 1)
    assert OwnJob().only(sample(0, kills=2, oom_kills=(earlier, ours)), ()).oom_kills == (ours,)


def test_other_jobs_cgroups_and_gpu_processes_are_left_out():
    uses = GpuProcess(ROOT.pid, MIB), GpuProcess(99, MIB), GpuProcess(None, MIB)
    gpus = GpuReading((GpuSample(0, "GPU-0", "A100", processes=uses),))
    kept, _ = second(gpus=gpus, outside_cgroups=frozenset({THEIRS, "/user/uid_5"}))
    assert kept.outside_cgroups == {"/slurm", "/"}
    assert kept.gpus.gpus[0].processes == (uses[0], uses[2])


def stored(file):
    """All that a recording says, as text."""
    with contextlib.closing(sqlite3.connect(file)) as database:
        notes = database.execute("SELECT note FROM notes").fetchall()
    return f"{to_json(read(file))}{notes}"


def test_other_jobs_metadata_files_are_left_out(tmp_path):
    files = (
        MetadataFile("/runs/mine.pid", "pid", "live", ("it runs",), (ROOT.id,)),
        MetadataFile("/runs/theirs.pid", "pid", "stale", ("it is gone",)),
    )
    first = replace(sample(0), metadata=files)
    with contextlib.closing(Recorder(str(tmp_path / "job"), Origin(), print)) as recorder:
        recorder.add(first, Analyser(Config()).analyse(first))
    assert "mine.pid" in stored(tmp_path / "job")
    assert "theirs" not in stored(tmp_path / "job")


def test_a_real_neighbours_oom_kills_are_not_in_a_jobs_recording(spawn, make_cgroup, tmp_path):
    parent, file, hog = make_cgroup(150 * MIB), tmp_path / "job", tmp_path / "private-hog"
    ours, theirs = make_cgroup(parent=parent), make_cgroup(parent=parent, name="private-job")
    hog.symlink_to(sys.executable)

    def oom_kill():
        assert subprocess.call([hog, "-c", "b'x' * 2**29"], preexec_fn=theirs.enter) == -9

    oom_kill()
    spawn.command("sleep", "60", preexec_fn=theirs.enter)
    options = {"preexec_fn": ours.enter, "stderr": subprocess.PIPE}
    job = spawn.command(JOBTOP, "run", "--interval", "0.1", "--record", file, "--", "head", "-n1", **options)
    wait_until(lambda: file.exists() and file.with_name("job-journal").exists())
    oom_kill()
    _, said = job.communicate("\n", timeout=60)
    assert "private" not in stored(file)
    assert "OOM" not in f"{said}{report_of(file)}"
