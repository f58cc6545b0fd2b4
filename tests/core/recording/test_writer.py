import contextlib
import os
import sqlite3
import zlib

import msgspec
import pytest
from msgspec.structs import replace

from jobtop.errors import BadInputError, RefusedError
from jobtop.recording import codec, paths, writer
from jobtop.recording.format import Origin
from jobtop.recording.reader import Recording
from jobtop.recording.recorder import Recorder
from jobtop.recording.writer import Writer
from jobtop.sample.gpu import GpuReading, GpuSample
from jobtop.sample.process import Launch, ProcessId
from jobtop.sample.tick import CgroupSample, OomKill
from jobtop.units import GIB, KIB, MIB
from tests.support.needs import needs_root
from tests.support.processes import wait_until
from tests.support.recordings import FIRST_PID, JOB_SIZE, START, Machine, read, record


@pytest.fixture
def file(tmp_path):
    return tmp_path / "job.jobtop"


@pytest.fixture
def small_levels(monkeypatch):
    monkeypatch.setattr(writer, "MAX_LEVEL_BYTES", 16 * KIB)


def test_every_tick_reads_back_as_it_was_through_exec_exit_and_pid_reuse(file):
    machine, expected = Machine(5), []

    def change(tick):
        if tick == 20:
            machine.set(FIRST_PID + 1, name="ffmpeg", launch=Launch(("ffmpeg", "-i", "é")))
        if tick in {63, 70}:
            machine.end(FIRST_PID + 2)
            machine.set(FIRST_PID + 2, start_time=machine.clock, launch=Launch())
        if tick == 100:
            machine.end(FIRST_PID + 3)

    with contextlib.closing(Writer(str(file), Origin())) as writer:
        for tick in range(150):
            change(tick)
            sample, snapshot = machine.tick()
            writer.add(sample, snapshot)
            expected.append((sample.clock, sample.host, sample.cgroups, dict(machine.processes)))
        writer.save()
    found = [(s.clock, s.host, s.cgroups, {p.pid: p for p in s.changed}) for s in read(file)]
    assert found == expected


def test_a_field_from_a_later_release_is_passed_over():
    sample = Machine(1).tick()[0]
    stored = msgspec.to_builtins(sample) | {"later": 1}
    stored["changed"][0]["later"] = {"x": 1}
    stream = zlib.compressobj(wbits=-15)
    data = stream.compress(msgspec.json.encode(stored)) + stream.flush(zlib.Z_SYNC_FLUSH)
    assert list(codec.decode([codec.Row(sample.clock, 0, zlib.crc32(data), data)], 0)) == [(sample, True)]


def test_a_path_that_is_not_utf8_does_not_stop_the_recording():
    sample = replace(Machine(1).tick()[0], cgroups=(CgroupSample(os.fsdecode(b"/caf\xe9")),))
    [(found, _)] = codec.decode([codec.Encoder().encode(sample)], 0)
    assert found.cgroups[0].path == "/caf?"


def test_the_size_stops_growing_and_a_one_tick_peak_outlives_downsampling(file, tmp_path, small_levels):
    machine = Machine(2)
    spikes = {301: 9 * GIB, 302: -9 * GIB}
    record(file, machine, 4000, lambda tick: machine.grow(spikes.get(tick, 0)))
    record(tmp_path / "short", Machine(2), 2000)
    samples = read(file)
    assert len(samples) < 600
    assert file.stat().st_size < 1.25 * (tmp_path / "short").stat().st_size
    assert samples[0].clock < START + 2
    assert samples[-1].clock == machine.clock
    assert max(s.cgroups[0].held for s in samples) > 9 * GIB
    assert max(p.rss for s in samples for p in s.changed) > 9 * GIB


def test_downsampling_keeps_each_jobs_peak_and_never_adds_up_peaks_that_came_at_different_times(file):
    machine = Machine(2 * JOB_SIZE, busy=0, attached=False)
    other_job = FIRST_PID + JOB_SIZE
    moves = {
        10: [(FIRST_PID, 8 * GIB)],
        11: [(FIRST_PID, -8 * GIB), (FIRST_PID + 1, 6 * GIB)],
        12: [(FIRST_PID + 1, -6 * GIB), (other_job, GIB)],
        13: [(other_job, -GIB)],
    }
    record(file, machine, 400, lambda tick: [machine.grow(size, pid) for pid, size in moves.get(tick, ())])
    downsampled = read(file, effort=0)
    assert len(downsampled) < 80
    peaks = {
        pid: max(p.rss for s in downsampled for p in s.changed if p.pid == pid) for pid in machine.processes
    }
    rises = {pid: peak - 512 * MIB for pid, peak in peaks.items() if peak > 512 * MIB}
    assert rises == {FIRST_PID: 8 * GIB, other_job: GIB}


def test_a_process_that_changes_jobs_between_their_peaks_does_not_vanish(file):
    machine, mover = Machine(2 * JOB_SIZE, busy=0, attached=False), FIRST_PID + 1
    with contextlib.closing(Writer(str(file), Origin())) as writer:
        for tick in range(400):
            sample, snapshot = machine.tick()
            left, joined = snapshot.jobs if mover in snapshot.jobs[0].pids else snapshot.jobs[::-1]
            if tick >= 12:
                left = replace(left, pids=tuple(set(left.pids) - {mover}), memory=left.memory + 1)
                joined = replace(joined, pids=(*joined.pids, mover), memory=joined.memory - 1)
            writer.add(sample, replace(snapshot, jobs=(left, joined)))
        writer.save()
    assert all(len(sample.changed) == 2 * JOB_SIZE for sample in read(file, effort=0))


def test_downsampling_keeps_oom_kills_the_peak_of_a_gpu_and_a_moment_of_work(file):
    machine = Machine(1)
    with contextlib.closing(Writer(str(file), Origin())) as writer:
        for tick in range(400):
            sample, snapshot = machine.tick()
            gpu = GpuSample(
                0, "GPU-0", "A100", used=(70 if tick == 5 else 1) * GIB, utilization=int(tick == 9)
            )
            kills = (OomKill(sample.clock, 7, "worker"),) * (tick == 7)
            writer.add(replace(sample, gpus=GpuReading((gpu,)), oom_kills=kills), snapshot)
        writer.save()
    downsampled = read(file, effort=0)
    assert [kill.name for sample in downsampled for kill in sample.oom_kills] == ["worker"]
    assert downsampled[1].clock > START + 60
    assert (downsampled[1].gpus.gpus[0].used, downsampled[1].gpus.gpus[0].utilization) == (70 * GIB, 1)


def test_a_recording_is_continued_and_an_earlier_part_keeps_its_last_ticks(file, small_levels):
    first = record(file, Machine(2), 400)
    record(file, Machine(2), 1000)
    with contextlib.closing(Recording(str(file))) as recording:
        earlier, _ = recording.parts()
        assert earlier.end == first.clock
        assert earlier.end - recording.neighbour(earlier, earlier.end, later=False) < 2


def test_a_crash_loop_keeps_only_the_latest_parts(file, monkeypatch):
    monkeypatch.setattr(writer, "MAX_PARTS", 3)
    for _ in range(5):
        record(file, Machine(1), 2)
    with contextlib.closing(Recording(str(file))) as recording:
        assert [part.id for part in recording.parts()] == [3, 4, 5]


def test_it_is_one_private_file_without_a_write_ahead_log(file):
    file.touch()
    file.chmod(0o644)
    record(file, Machine(1), 3)
    assert file.stat().st_mode & 0o777 == 0o600
    assert list(file.parent.iterdir()) == [file]
    assert file.read_bytes()[18:20] == b"\1\1"  # 2 would be WAL


def test_a_second_writer_is_refused_until_the_first_has_gone(file):
    with (
        contextlib.closing(Writer(str(file), Origin())),
        pytest.raises(RefusedError, match="already recording"),
    ):
        Writer(str(file), Origin())
    record(file, Machine(1), 1)
    assert len(read(file)) == 1


def another_database(file):
    with contextlib.closing(sqlite3.connect(file)) as database:
        database.execute("CREATE TABLE samples (x)")


def newer_recording(file):
    record(file, Machine(1), 1)
    with contextlib.closing(sqlite3.connect(file)) as database:
        database.execute("PRAGMA user_version = 2")


def cut_recording(file):
    record(file, Machine(), 100)
    os.truncate(file, 20_000)


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda file: file.write_text("my results\n"), "not a jobtop recording"),
        (another_database, "another program's"),
        (newer_recording, "newer jobtop"),
        (cut_recording, "damaged"),
    ],
)
def test_any_other_file_is_refused_and_left_as_it_was(file, make, reason):
    make(file)
    before = file.read_bytes(), file.stat().st_mode
    with pytest.raises(BadInputError, match=reason):
        Writer(str(file), Origin())
    assert (file.read_bytes(), file.stat().st_mode) == before


def test_a_pipe_is_refused_without_blocking(file):
    os.mkfifo(file)
    for opening in (lambda: Writer(str(file), Origin()), lambda: Recording(str(file))):
        with pytest.raises(BadInputError, match="not a regular file"):
            opening()


def test_another_users_recording_is_not_continued(file):
    needs_root()
    record(file, Machine(1), 1)
    os.chown(file, 12345, -1)
    with pytest.raises(BadInputError, match="another user"):
        Writer(str(file), Origin())


def test_a_reader_that_holds_the_file_only_delays_the_samples(file, monkeypatch):
    monkeypatch.setattr(writer, "BUSY_SECONDS", 0)
    machine, said = Machine(1), []
    recorder = Recorder(str(file), Origin(), said.append)
    with contextlib.closing(sqlite3.connect(file, isolation_level=None)) as reader:
        reader.executescript("BEGIN; SELECT * FROM parts")
        for count in range(1, 4):
            recorder.add(*machine.tick())
            wait_until(lambda count=count: recorder._writer.unsaved >= count + 5)
    recorder.close()
    assert (len(read(file)), said) == (3, [])


def test_a_name_expands_the_host_and_the_job(monkeypatch):
    for name in "SLURM_JOB_ID", "CLEARML_TASK_ID":
        monkeypatch.delenv(name, raising=False)
    host = os.uname().nodename
    assert paths.expand("%h-%j-100%%h-%x", ProcessId(42, 0)) == f"{host}-42-100%h-%x"
    monkeypatch.setenv("SLURM_JOB_ID", "48213")
    assert paths.expand("%j.jobtop", ProcessId(42, 0)) == "48213.jobtop"
    assert host in os.path.basename(paths.default_path(None))
