"""The peak of a real job that comes and goes between two samples, and pages that it frees lazily."""

import contextlib
import json
import subprocess
import sys

import pytest

from jobtop.config import Config
from jobtop.sources.linux.procfs import Procfs
from jobtop.sources.sampler import Sampler
from jobtop.units import MIB
from tests.support.feeds import attached, snapshot_where
from tests.support.needs import needs
from tests.support.processes import JOBTOP, WORKLOADS, run_jobtop
from tests.support.samples import limit_of

SIZE = 200


def peak_of(spawn, way, **options):
    job = spawn("spike", way, SIZE, 0, **options)
    with contextlib.closing(Sampler(Config(), Procfs().find(job.pid))) as sampler:
        sampler.sample()
        print(file=job.stdin, flush=True)
        assert job.stdout.readline() == "done\n"
        peak = sampler.sample().peak
    return peak.least / MIB, peak.most / MIB


def test_a_spike_between_two_samples_is_the_peak(spawn):
    assert peak_of(spawn, "self") == pytest.approx((SIZE + 5, SIZE + 5), abs=10)


def test_a_child_that_no_sample_saw_is_within_the_upper_bound(spawn):
    assert 2 * SIZE < peak_of(spawn, "beside")[1] < 2 * SIZE + 30


@pytest.mark.parametrize("way", ["children", "tmpfs"])
def test_a_cgroup_of_the_jobs_own_shows_what_no_one_process_does(spawn, make_cgroup, way):
    assert peak_of(spawn, way, preexec_fn=make_cgroup().enter)[0] == pytest.approx(SIZE + 15, abs=20)


def test_page_cache_that_came_and_went_is_no_peak(spawn, make_cgroup, tmp_path):
    kind = subprocess.check_output(["stat", "-f", "-c", "%T", tmp_path], text=True)
    needs(kind.strip() != "tmpfs", "a temporary folder on disk")
    assert peak_of(spawn, "disk", preexec_fn=make_cgroup().enter, cwd=tmp_path)[1] < 30


@pytest.mark.parametrize("way", ["last", "child"])
def test_the_size_that_a_report_advises_is_enough_for_a_job_that_spiked_unseen(make_cgroup, tmp_path, way):
    job, file = (sys.executable, WORKLOADS / "spike.py", way, SIZE, 0.3), tmp_path / "job"
    said = run_jobtop("run", "--interval", 60, "--record", file, "--", *job).stderr
    report = json.loads(run_jobtop("report", file, "--json").stdout)
    assert report["peak_memory"] / MIB == pytest.approx(SIZE + 5, abs=10)
    assert f"peak {round(report['peak_memory'] / MIB)}M" in said
    assert (report["suggested_memory"], report["growth"]) == (320 * MIB, None)
    rerun = run_jobtop("run", "--", *job, preexec_fn=make_cgroup(report["suggested_memory"]).enter)
    assert rerun.returncode == 0


@pytest.mark.parametrize(("size", "peak"), [(0, 3), (100, 103)])
def test_the_size_of_what_started_jobtop_is_not_the_jobs_peak_and_does_not_hide_it(tmp_path, size, peak):
    launcher = "import os, sys; held = b'x' * 2**28; os.execv(sys.argv[1], sys.argv[1:])"
    job = sys.executable, "-c", f"import time; time.sleep(0.3); b'x' * {size * MIB}"
    run = JOBTOP, "run", "--interval", "60", "--record", tmp_path / "job", "--", *job
    subprocess.run([sys.executable, "-c", launcher, *run], check=True, capture_output=True)
    report = json.loads(run_jobtop("report", tmp_path / "job", "--json").stdout)
    assert (report["peak_memory"] or 0) / MIB == pytest.approx(peak, abs=12)


@pytest.mark.parametrize(("reuse", "held"), [((), 0), (("reuse",), 96)])
def test_lazily_freed_pages_are_reclaimable_unless_they_are_used_again(spawn, make_cgroup, reuse, held):
    job = spawn("lazy_free", 10_000, 96, *reuse, preexec_fn=make_cgroup(150 * MIB).enter)
    assert job.stdout.readline() == "done\n"

    def used(snapshot):
        return [limit.used / MIB for limit in snapshot.limits if limit.limit == 150 * MIB]

    with attached(job.pid, limit=150 * MIB) as feed:
        snapshot = snapshot_where(feed, lambda s: used(s) == pytest.approx([held + 5] * 2, abs=8))
    assert snapshot.processes[0].rss > 96 * MIB > limit_of(snapshot, "manual").used - held * MIB
