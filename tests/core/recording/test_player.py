import contextlib
import os

import pytest

from jobtop.actions.kill import KillPlan, KillRequest
from jobtop.analysis.analyser import Analyser
from jobtop.config import Config
from jobtop.errors import RefusedError
from jobtop.recording import writer
from jobtop.recording.format import Origin
from jobtop.recording.player import SPEEDS, Player
from jobtop.recording.reader import Recording
from jobtop.recording.writer import Writer
from jobtop.units import GIB, KIB, MIB
from tests.support.recordings import FIRST_PID, START, Machine, record, record_leak


@pytest.fixture
def file(tmp_path):
    return tmp_path / "job.jobtop"


@contextlib.contextmanager
def opened(file):
    with contextlib.closing(Recording(str(file))) as recording:
        player = Player(recording, Config())
        frames = player.snapshots()
        next(frames)
        yield player, frames


def test_steps_go_one_sample_each_way_and_stop_at_the_ends(file):
    record(file, Machine(2), 3)
    with opened(file) as (player, frames):
        seen = []
        for forward in False, True, True, True, False:
            player.step(forward)
            seen.append((round(next(frames).clock - START), bool(player.message)))
    assert seen == [(1, True), (2, False), (3, False), (3, True), (2, False)]


def test_a_seek_shows_what_was_live_then_with_the_history_before_it(file):
    record(file, Machine(2), 1000)
    machine, analyser = Machine(2), Analyser(Config(read_only=True))
    with opened(file) as (player, frames):
        player.seek(0.3)
        replayed = next(frames)
        assert player.histories.start < START + 2
    while (live := analyser.analyse(machine.tick()[0])).clock < replayed.clock:
        pass
    assert round(replayed.clock - START) == 300
    figures = [[(p.id, p.command, p.rss, p.cpu_percent) for p in s.processes] for s in (replayed, live)]
    assert figures[0] == figures[1]


def test_playing_goes_through_downsampled_samples_and_every_part_and_then_pauses(file, monkeypatch):
    monkeypatch.setattr(writer, "MAX_LEVEL_BYTES", 16 * KIB)
    machine = Machine(1)
    record(file, machine, 1500)
    record(file, machine, 5)
    with opened(file) as (player, frames):
        player.step(forward=False)
        player.seek(0)
        for _ in SPEEDS:
            player.change_speed(1)
        player.toggle()
        clocks = [next(frames).clock for _ in range(len(SPEEDS) + 3)][1:]
        while player.playing:
            clocks.append(next(frames).clock)
    assert clocks == sorted(clocks)
    assert (round(clocks[0] - START), clocks[-1]) == (1, machine.clock)


def test_it_jumps_to_each_finding_and_to_the_end(file):
    record_leak(file)
    with opened(file) as (player, frames):
        kinds = []
        for forward in True, True, False:
            player.to_finding(forward)
            kinds.append({finding.kind for finding in next(frames).findings})
        player.to_end()
        assert next(frames).ending.cause == "oom-killed"
    assert ["oom-killed" in found for found in kinds] == [False, True, False]
    assert "oom-soon" in kinds[0]


def test_it_follows_a_recording_that_is_being_written(file):
    machine = Machine(1)
    with contextlib.closing(Writer(str(file), Origin())) as writer:
        writer.add(*machine.tick())
        writer.save()
        with opened(file) as (player, frames):
            player.toggle()
            next(frames)
            machine.grow(GIB)
            writer.add(*machine.tick())
            writer.save()
            assert next(frames).processes[0].rss > GIB + 500 * MIB
            assert player.playing


def test_damage_that_is_met_on_the_way_is_said_and_the_rest_plays(file):
    record(file, Machine(), 300)
    with file.open("r+b") as damaged:
        damaged.seek(-3 * 4096, os.SEEK_END)
        damaged.write(bytes(3 * 4096))
    with opened(file) as (player, frames):
        for _ in range(2):
            player.to_end()
            last = next(frames)
        assert "damaged" in player._recording.damage
    assert last.clock > START + 200


def test_every_action_is_refused(file):
    machine = Machine(1)
    record(file, machine, 1)
    with opened(file) as (player, _):
        assert player.snapshot.read_only
        for action in lambda: player.plan(KillRequest((machine.root,))), lambda: player.apply(KillPlan(())):
            with pytest.raises(RefusedError, match="this is a recording"):
                action()


@pytest.mark.parametrize("leak", [0, GIB // 300])
def test_downsampled_history_gives_a_sawtooth_a_forecast_only_if_it_leaks(file, leak):
    machine, ticks = Machine(1, busy=0), 5000
    record(
        file, machine, ticks, lambda t: machine.set(FIRST_PID, rss=20 * GIB + leak * t + t % 97 * 80 * MIB)
    )
    with opened(file) as (player, frames):
        player.to_end()
        [limit] = [limit for limit in next(frames).limits if limit.kind == "cgroup"]
    left = pytest.approx((44 * GIB - 96 * 80 * MIB) / leak - ticks, rel=0.15) if leak else None
    assert (limit.forecast and limit.forecast.seconds) == left


def test_a_skip_moves_even_where_samples_are_further_apart_than_that(tmp_path):
    record(tmp_path / "short", Machine(1), 10)
    with contextlib.closing(Recording(str(tmp_path / "short"))) as recording:
        player = Player(recording, Config())
        for share in 0.02, 0.02, -0.02:
            player.skip(share)
        player.close()
        start, *clocks = (snapshot.clock for snapshot in player.snapshots())
    assert [round(clock - start) for clock in clocks] == [1, 2, 1]
