import contextlib
import functools
import re
import signal
import socket
import sqlite3

import pytest
from msgspec.structs import replace

from jobtop.actions import audit
from jobtop.actions.gc import GcPlan
from jobtop.actions.gc.outcome import Target
from jobtop.analysis.analyser import Analyser
from jobtop.config import Config
from jobtop.live import Scope
from jobtop.postmortem.tracker import JobTracker
from jobtop.recording.events import NewActions
from jobtop.recording.format import Origin
from jobtop.recording.recorder import Recorder
from jobtop.recording.writer import Writer
from jobtop.run.reporter import Reporter
from jobtop.sample.gpu import GpuProcess, GpuReading, GpuSample
from jobtop.sample.process import Launch, Overlap
from jobtop.sample.tick import Exit, OomKill, Peak
from jobtop.snapshot import Finding
from jobtop.sources.attached.early_exit import with_opening
from jobtop.units import GIB, MIB
from tests.support.processes import run_jobtop
from tests.support.recordings import FIRST_PID, LIMIT, Machine, record, report_of

WORKER = FIRST_PID + 1


class Job:
    """A made-up job that a `Reporter` records."""

    def __init__(self, file):
        self.machine, self.said, self._file = Machine(3, busy=0), [], file
        self._analyser = Analyser(Config())
        self.reporter = Reporter(Config(), Scope(self.machine.root), str(file), self.said.append)
        self.edit = lambda sample: sample

    def run(self, ticks=1, growth=0, pid=FIRST_PID):
        for _ in range(ticks):
            if growth:
                self.machine.grow(growth, pid)
            sample = self.edit(self.machine.tick()[0])
            self.reporter.add(sample, self._analyser.analyse(sample))

    def copy_to_tmpfs(self, gibibytes, alone=True):
        """One GiB a tick, which no process holds."""

        def edit(copied, sample):
            [cgroup] = sample.cgroups
            cgroup = replace(cgroup, held=cgroup.held + copied * GIB, shared=copied * GIB)
            outside = frozenset([] if alone else [cgroup.path])
            return replace(sample, cgroups=(cgroup,), own_cgroup=cgroup.path, outside_cgroups=outside)

        for copied in range(gibibytes + 1):
            self.edit = functools.partial(edit, copied)
            self.run()

    def end(self, wait_status):
        self.machine.end(FIRST_PID, wait_status)
        self.run()
        return self.report()

    def end_at_limit(self):
        """An OOM kill between two samples, which the kernel's log names."""
        cgroup = self.machine.processes[FIRST_PID].launch.cgroup

        def edit(sample):
            kill = OomKill(sample.clock, FIRST_PID, "python", cgroup=cgroup, limit_cgroup=cgroup)
            return replace(sample, oom_kills=(kill,))

        self.edit = edit
        self.machine.oom_kills += 1
        return self.end(signal.SIGKILL)

    def report(self):
        self.reporter.close()
        return report_of(self._file)


@pytest.fixture
def job(tmp_path):
    return Job(tmp_path / "job.jobtop")


def test_an_oom_kill_names_the_limit_the_victim_what_grew_and_when_it_was_foreseen(job):
    job.run(124, growth=GIB // 2)
    job.machine.oom_kills += 1
    report = job.end(signal.SIGKILL)
    assert (report.cause, report.signal, report.limit) == ("oom-killed", 9, LIMIT)
    assert 0.98 * LIMIT < report.peak_memory < LIMIT
    assert "OOM-killed python 1000 at the 64G limit of cgroup /slurm/uid_1000/job_1000" in report.verdict[0]
    assert "of heap. It grew in python 1000" in report.summary
    assert report.growth == pytest.approx(GIB / 2, rel=0.1)
    assert report.start_time < report.first_warning < report.end_time - 30
    assert report.suggested_memory is None
    assert "Ask for" not in report.summary
    assert "each further hour takes 1.8T" in report.summary
    assert report.evidence["Leftovers"][0].startswith("2 processes still ran")
    assert len(report.evidence["OOM kills"]) == 1
    assert "OOM-killed" not in str(report.evidence["Findings"])


def test_a_worker_that_is_exiting_with_its_job_is_no_leftover(job):
    job.run(3)
    job.machine.set(WORKER, rss=0, overlap=None)
    assert job.end(0).evidence["Leftovers"][0].startswith("1 process still ran")


def test_run_warns_a_few_times_and_then_says_the_verdict_of_the_report(job):
    job.run(124, growth=GIB // 2)
    warnings = list(job.said)
    assert 3 <= len(warnings) <= 5
    assert re.search(r"\(9[789]%\) of the 64G limit", warnings[-1])
    job.machine.oom_kills += 1
    report = job.end(signal.SIGKILL)
    assert job.said[len(warnings) : -1] == list(report.verdict)


def test_a_slow_trend_is_not_given_as_the_rate_of_a_leap(job):
    job.run(200, growth=MIB)
    job.run(growth=58 * GIB)
    assert job.said[-1].endswith("is in use; it rose by 58G since the sample before")
    job.machine.oom_kills += 1
    report = job.end(signal.SIGKILL)
    assert (report.growth, report.suggested_memory) == (None, 96 * GIB)
    assert "most of it in one step" in report.summary
    assert "each further hour" not in report.summary


@pytest.mark.parametrize("rest", [1, 30])
def test_a_spike_is_not_growth(job, rest):
    job.run(60)
    job.run(growth=9 * GIB)
    job.run(growth=-9 * GIB)
    job.run(rest)
    report = job.end(0)
    assert (report.growth, report.suggested_memory) == (None, 13 * GIB)
    assert "growing" not in str(report)


def test_a_load_that_has_ended_is_not_growth(job):
    job.run(10, growth=GIB)
    job.run(60)
    assert job.end(0).growth is None


def test_a_job_that_leaked_and_finished_is_told_that_a_longer_run_needs_more(job):
    job.run(60, growth=100 * MIB)
    report = job.end(0)
    assert report.growth == pytest.approx(100 * MIB, rel=0.1)
    assert report.verdict[-1].startswith("Ask for 9G")
    assert "a longer run needs more" in report.verdict[-1]


def test_a_job_that_keeps_what_it_reads_until_it_is_killed_is_given_no_size(job):
    for _ in range(124):
        job.machine.set(FIRST_PID, read_bytes=job.machine.processes[FIRST_PID].rss)
        job.run(growth=GIB // 2)
    job.machine.oom_kills += 1
    report = job.end(signal.SIGKILL)
    assert report.suggested_memory is None
    assert "may have been loading data" in report.summary
    assert "Ask for" not in report.summary


@pytest.mark.parametrize(("step", "pause"), [(14, 4), (15, 5), (17, 6), (18, 60), (20, 30), (25, 20)])
def test_a_leak_in_steps_is_growth_though_the_step_that_killed_it_was_not_sampled(job, step, pause):
    job.run(pause)
    for _ in range(62 // step):
        job.run(growth=step * GIB)
        job.run(pause)
    report = job.end_at_limit()
    assert report.growth == pytest.approx(step * GIB / (pause + 1), rel=0.6)
    assert report.suggested_memory is None
    assert "stopped rising" not in report.summary


@pytest.mark.component
def test_a_slow_leak_on_top_of_a_large_model_is_growth(job):
    job.run(6, growth=10 * GIB)
    job.run(160, growth=16 * MIB)
    report = job.end_at_limit()
    assert (report.growth, report.suggested_memory) == (pytest.approx(16 * MIB, rel=0.1), None)


@pytest.mark.parametrize("sampled", [0, 10, 20, 35])
@pytest.mark.parametrize("creep", [0, MIB])
def test_a_spike_that_kills_is_not_growth_however_much_of_it_was_sampled(job, sampled, creep):
    job.run(5, growth=4 * GIB)
    job.run(60, growth=creep)
    job.run(growth=sampled * GIB)
    report = job.end_at_limit()
    assert (report.growth, report.suggested_memory) == (None, 96 * GIB)
    assert "stopped rising" not in report.summary


def test_spikes_that_were_given_back_are_not_the_steps_of_a_leak(job):
    for size in 10, 20, 30:
        job.run(20)
        job.run(growth=size * GIB)
        job.run(growth=-size * GIB)
    job.run(20)
    report = job.end_at_limit()
    assert (report.growth, report.suggested_memory) == (None, 96 * GIB)


def test_the_kernels_peak_is_the_reports_and_the_advice_covers_peaks_that_may_have_coincided(job, tmp_path):
    job.run(5)
    job.edit = lambda sample: replace(sample, peak=Peak(10 * GIB, 20 * GIB))
    job.run(5)
    report = job.end(0)
    assert (job.reporter.peak, report.peak_memory, report.suggested_memory) == (10 * GIB, 10 * GIB, 25 * GIB)
    page = run_jobtop("report", tmp_path / "job.jobtop", "--html", "-").stdout
    assert "<dt>Peak memory</dt><dd>10G</dd>" in page
    assert "without its peak of 10G" in page


def test_a_kill_in_a_shared_cgroup_that_cost_the_job_nothing_is_not_its_verdict(job):
    job.edit = lambda sample: replace(sample, outside_cgroups=frozenset({sample.cgroups[0].path}))
    job.run(5)
    job.machine.oom_kills += 1
    job.run(70, growth=1)
    report = job.end(0)
    assert ("OOM" in report.summary, job.said) == (False, [])
    assert "perhaps not the job's" in report.evidence["OOM kills"][0]


def test_the_command_that_run_suggests_can_be_pasted(tmp_path):
    job = Job(tmp_path / "my run.jobtop")
    job.run()
    job.end(1 << 8)
    assert job.said[-1].endswith(f"jobtop report '{tmp_path}/my run.jobtop'")


@pytest.mark.parametrize(("automatic", "noted"), [(False, 3), (True, 1)])
def test_collections_are_noted_but_automatic_ones_do_not_flood_the_notes(automatic, noted):
    machine, actions = Machine(1), NewActions()
    sample = machine.tick()[0]
    sample = replace(sample, host=replace(sample.host, name=socket.gethostname()))
    plan = GcPlan((Target(machine.root, "python", "hook", "its hook"),), automatic=automatic)
    for _ in range(3):
        audit.log("gc", "started", plan=plan)
        audit.log("gc", "done", summary="freed 1G")
    notes = [note.summary for note in actions.notes(sample, machine.processes)]
    assert "gc of python 1000" in notes[0]
    assert notes[1::2] == ["gc: freed 1G"] * noted


def test_a_job_that_rests_near_its_limit_is_warned_once(job):
    job.machine.grow(53 * GIB)
    job.run(200)
    assert len(job.said) == 1
    job.report()


def test_a_job_that_succeeds_hears_nothing_and_its_report_says_what_to_ask_for(job):
    job.run(5)
    job.machine.grow(9 * GIB)
    job.run()
    job.machine.grow(-9 * GIB)
    job.run(5)
    report = job.end(0)
    assert (report.cause, report.exit_code, job.said) == ("exited", 0, [])
    assert report.peak_memory == 9 * GIB + 3 * (512 - 48) * MIB
    assert report.suggested_memory == 13 * GIB


@pytest.mark.parametrize(("status", "cause"), [(signal.SIGKILL, "signalled"), (137 << 8, "exited")])
def test_137_with_memory_to_spare_is_not_called_an_oom_kill(job, status, cause):
    job.run(10)
    report = job.end(status)
    assert report.cause == cause
    assert "nowhere near its limit" in report.summary
    assert "counted no OOM kill" in report.summary
    assert "cache" not in report.summary
    assert report.suggested_memory is None


@pytest.mark.parametrize(("growth", "suggested"), [(0, 1728 * MIB), (64 * MIB, None)])
def test_a_running_job_is_told_what_to_ask_for_only_if_it_is_not_growing(job, growth, suggested):
    job.run(60, growth=growth)
    assert job.report().suggested_memory == suggested


def test_memory_that_a_job_gave_back_as_it_died_is_not_called_spare(job):
    job.run(124, growth=GIB // 2)
    job.run(1, growth=-60 * GIB)
    assert "was near its limit" in job.end(signal.SIGTERM).summary


def test_sigkill_near_the_limit_is_no_oom_kill_without_the_kernels_word(job):
    job.run(124, growth=GIB // 2)
    report = job.end(signal.SIGKILL)
    assert report.cause == "signalled"
    assert "was near its limit" in report.summary
    assert "OOM-killed" not in report.summary


def test_a_job_that_is_killed_as_it_loads_is_not_said_to_be_near_its_limit(job):
    job.run()
    job.run(growth=25 * GIB)
    assert "had not reached its limit" in job.end(signal.SIGKILL).summary


def test_a_workers_oom_kill_is_told_when_its_launcher_exits_with_an_error(job):
    job.run(124, growth=GIB // 2, pid=WORKER)
    job.machine.oom_kills += 1
    job.machine.end(WORKER)
    job.run(3)
    report = job.end(1 << 8)
    assert (report.cause, report.exit_code) == ("exited", 1)
    assert "(pt_data_worker 1001 ended just then) at the 64G limit" in report.summary
    assert "It grew in pt_data_worker 1001" in report.summary
    assert report.verdict[0].count("OOM-killed") == report.summary.count("OOM-killed") == 1


def test_a_victim_that_was_caught_dying_is_named_before_a_smaller_worker_that_followed(job):
    job.run(124, growth=GIB // 2, pid=WORKER)
    job.machine.oom_kills += 1
    job.machine.set(WORKER, rss=MIB)
    job.run()
    job.machine.end(WORKER)
    job.machine.end(WORKER + 1)
    job.run()
    assert "(pt_data_worker 1001, pt_data_worker 1002 ended just then)" in job.end(1 << 8).summary


def test_thinned_samples_do_not_say_that_a_process_ended_just_as_the_kernel_killed(tmp_path):
    machine = Machine(2, busy=0)

    def change(tick):
        machine.oom_kills += tick == 120
        if tick == 70:
            machine.end(WORKER)
        elif tick == 120:
            machine.grow(1)

    record(tmp_path / "job", machine, 1000, change)
    summary = report_of(tmp_path / "job", effort=0).summary
    assert "(pt_data_worker 1001 ended within 2m of it)" in summary


def test_a_kill_far_below_every_limit_does_not_name_one(job):
    job.run(10)
    job.machine.oom_kills += 1
    report = job.end(signal.SIGKILL)
    assert report.cause == "oom-killed"
    assert "Which limit it hit is not on record" in report.summary
    assert report.suggested_memory is None


def test_the_peak_includes_tmpfs_files_in_the_report_and_in_the_summary_of_run(job):
    job.copy_to_tmpfs(20)
    report = job.end(0)
    assert job.reporter.peak == report.peak_memory == 20 * GIB + 3 * (512 - 48) * MIB
    assert report.suggested_memory == 26 * GIB


def test_the_last_warning_says_when_it_is_a_tmpfs_that_grows(job):
    job.copy_to_tmpfs(62)
    assert "growing 60G/min in shared memory or tmpfs files" in job.said[-1]
    job.machine.oom_kills += 1
    assert "on disk they do not" in job.end(signal.SIGKILL).summary


def test_a_cgroup_that_a_copy_to_disk_has_filled_is_told_from_one_that_is_out_of_memory(job):
    job.edit = lambda sample: replace(sample, cgroups=(replace(sample.cgroups[0], cache=62 * GIB),))
    job.run(10)
    assert "Another 62G was file cache" in job.end(signal.SIGKILL).summary


def test_a_pod_that_dies_whole_is_measured_by_its_cgroup_though_more_than_the_job_ran_there(job, tmp_path):
    job.copy_to_tmpfs(62, alone=False)
    job.reporter.close()
    with contextlib.closing(sqlite3.connect(tmp_path / "job.jobtop")) as database, database:
        database.execute("UPDATE parts SET closed = 0")
    report = report_of(tmp_path / "job.jobtop")
    assert report.peak_memory == 62 * GIB + 3 * (512 - 48) * MIB
    assert report.first_warning < report.end_time - 10
    assert "did not see it coming" not in str(report.evidence)


def test_workers_copies_are_told_from_heap(job):
    for tick in range(40):
        for pid in job.machine.processes:
            shared = (40 - tick) * GIB // 2
            job.machine.set(pid, rss=21 * GIB, overlap=Overlap(shared, shared))
        job.run()
    job.machine.oom_kills += 1
    summary = job.end(signal.SIGKILL).summary
    assert "workers' copies" in summary
    assert "heap" not in summary


def test_a_full_gpu_is_mentioned_beside_an_exit_code(job):
    gpu = GpuSample(0, "GPU-0", "A100", used=79 * GIB, total=80 * GIB, utilization=50)
    gpu = replace(gpu, processes=(GpuProcess(FIRST_PID, 79 * GIB),))
    job.edit = lambda sample: replace(sample, gpus=GpuReading((gpu,)))
    job.run(10)
    report = job.end(1 << 8)
    assert "probably because it ran out of memory on GPU0" in report.summary
    assert "GPU0 peaked at 79G of 80G" in report.summary
    assert report.evidence["GPUs"] == ("GPU0 A100: peak 79G of 80G, 50% busy on average",)


@pytest.mark.parametrize(
    ("growth", "closing", "suspected"), [(GIB, False, True), (GIB, True, False), (0, False, False)]
)
def test_a_recording_that_stops_is_unknown_and_only_hints_when_it_was_cut_at_the_limit(
    tmp_path, growth, closing, suspected
):
    machine = Machine(1, busy=0)
    record(tmp_path / "job", machine, 62, lambda tick: machine.grow(growth), closing=closing)
    report = report_of(tmp_path / "job")
    assert (report.cause, report.exit_code, report.signal) == ("unknown", None, None)
    assert ("not proof" in report.summary) == suspected
    assert ("(97%)" if growth else "nowhere near") in report.summary


def test_a_nodes_recording_tells_its_oom_kill_and_its_largest_jobs(tmp_path):
    machine = Machine(40, busy=0, attached=False)

    def leak(tick):
        if tick < 54:
            machine.grow(GIB)
        elif tick == 54:
            machine.oom_kills += 1
            machine.end(FIRST_PID)

    record(tmp_path / "node", machine, 80, leak)
    report = report_of(tmp_path / "node")
    assert (report.cause, report.limit) == ("oom-killed", LIMIT)
    assert "python 1000 ended just then" in report.summary
    assert "slurm:1000" in report.evidence["Largest jobs"][0]


def test_thinning_keeps_the_oom_kill_of_a_job_whose_cgroup_is_then_removed(tmp_path):
    machine = Machine(1, busy=0, attached=False)
    with contextlib.closing(Writer(str(tmp_path / "node"), Origin())) as writer:
        for tick in range(1000):
            if tick < 60:
                machine.grow(GIB)
            elif tick == 60:
                machine.oom_kills += 1
                machine.end(FIRST_PID)
            sample, snapshot = machine.tick()
            writer.add(replace(sample, cgroups=sample.cgroups if tick < 62 else ()), snapshot)
        writer.save()
    report = report_of(tmp_path / "node", effort=0)
    assert (report.cause, report.limit) == ("oom-killed", LIMIT)


def test_a_node_is_not_said_to_have_had_no_oom_kill_when_one_was_noted(tmp_path):
    sample, snapshot = Machine(1, attached=False).tick()
    killed = Finding("oom-killed", (), "The kernel OOM-killed a process", "oom-killed:/brief")
    with contextlib.closing(Recorder(str(tmp_path / "node"), Origin(), print)) as recorder:
        recorder.add(sample, replace(snapshot, findings=(killed,)))
    assert "Its findings name an OOM kill" in report_of(tmp_path / "node").summary


def test_a_recorder_of_a_whole_pod_is_held_against_the_pods_limit(tmp_path):
    machine = Machine(1, busy=0, attached=False)
    with contextlib.closing(Writer(str(tmp_path / "pod"), Origin())) as writer:
        for _ in range(62):
            machine.grow(GIB)
            sample, snapshot = machine.tick()
            writer.add(replace(sample, own_cgroup=sample.cgroups[0].path), snapshot)
        writer.save()
    report = report_of(tmp_path / "pod")
    assert (report.cause, report.limit) == ("unknown", LIMIT)
    assert "fits an OOM kill" in report.summary


@pytest.mark.parametrize(("killed", "cause"), [(1, "oom-killed"), (0, "signalled")])
def test_a_death_before_the_first_sample_goes_by_the_counter_and_not_by_the_logs_date(killed, cause):
    machine, analyser = Machine(1), Analyser(Config())
    sample = machine.tick()[0]
    [root], [before] = sample.changed, sample.cgroups
    first = replace(
        sample,
        changed=(replace(root, state="zombie", launch=Launch()),),
        cgroups=(replace(before, oom_kills=killed),),
        oom_kills=(OomKill(root.start_time - 0.1, root.pid, root.name, cgroup=before.path),),
        exit=Exit(root.id, signal.SIGKILL),
    )
    assert [analyser.analyse(each) for each in with_opening(first, before)][-1].ending.cause == cause


def test_a_kill_between_the_first_samples_counter_and_its_log_is_the_jobs():
    analyser, sample = Analyser(Config()), Machine(1).tick()[0]
    [root], [before] = sample.changed, sample.cgroups
    kill = OomKill(sample.clock, root.pid, root.name, cgroup=before.path, limit_cgroup=before.path)
    opening, first = with_opening(replace(sample, oom_kills=(kill,)), before)
    tracker = JobTracker(opening, analyser.analyse(opening))
    tracker.add(first, analyser.analyse(first))
    assert [event.kill.logged for event in tracker.kills] == [kill]


def test_without_a_cgroup_the_peak_and_the_advice_go_by_summed_rss_as_slurm_does(job, tmp_path):
    for pid, process in job.machine.processes.items():
        launch = replace(process.launch, cgroup=None, owner_cgroup=None, tags={"SLURM_JOB_ID": "7"})
        job.machine.set(pid, rss=GIB, overlap=Overlap(GIB // 2, GIB // 2), rss_limit=4 * GIB, launch=launch)
    job.edit = lambda sample: replace(sample, cgroups=())
    job.run(5)
    report = job.end(0)
    assert job.reporter.peak == report.peak_memory == 3 * GIB
    assert (report.limit, report.suggested_memory) == (4 * GIB, 4 * GIB)
    assert "summed RSS" in report.evidence["Memory"][1]
    assert "Memory in use: slurm:7 " in run_jobtop("report", tmp_path / "job.jobtop").stdout


def test_a_new_forks_share_of_its_parent_is_not_growth(job):
    job.machine.set(FIRST_PID, rss=20 * GIB, overlap=Overlap(0, 0))
    job.run(3)
    half = Overlap(10 * GIB, 10 * GIB)
    job.machine.set(FIRST_PID, overlap=half)
    job.machine.set(FIRST_PID + 3, rss=20 * GIB, overlap=half, forked=True)
    job.machine.set(FIRST_PID + 4, rss=2 * GIB, overlap=Overlap(0, 0), forked=True)
    job.run(20)
    assert job.end(0).evidence["Memory"][1].endswith(" It rose in pt_data_worker 1004 (+2G).")
