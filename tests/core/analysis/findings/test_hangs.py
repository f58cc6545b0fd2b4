"""Launches that only stacks show to hang, and the healthy ones that resemble them, on made-up samples."""

import pytest
from msgspec.structs import replace

from jobtop.sample.gpu import GpuProcess, GpuReading, GpuSample
from jobtop.sample.probes import Traces
from jobtop.sample.stacks import ProcessStacks
from tests.support.samples import Machine, findings_of, process
from tests.support.stacks import thread

REDUCES, BARRIER = thread("train", 20, "all_reduce"), thread("train", 30, "barrier")
SPINS = thread("train", 22, wait="running")
LOOPS = thread("draw", 13, wait="running", holds_gil=True)
STARTS = thread("main", 2, "init_process_group", "poll")


def watch(threads, world=2, power=None, writes=False):
    """The `stuck` findings after 15 minutes of two ranks, and how many ticks asked for stacks.

    `threads` has each rank's threads, or is a function of the tick that gives them.
    """
    machine, asked, stacks = Machine(), 0, ()
    launcher = process(10, name="torchrun", read_bytes=0, written_bytes=0)
    for tick in range(30):
        now = threads(tick) if callable(threads) else threads
        ranks = []
        for rank, (main, *_) in enumerate(now):
            tags = {"RANK": rank, "LOCAL_RANK": rank, "WORLD_SIZE": world, "LOCAL_WORLD_SIZE": 2}
            tags = {name: str(value) for name, value in tags.items()} | {"TORCHELASTIC_RESTART_COUNT": "0"}
            used = {"cpu_seconds": 2 + 30 * tick * (main.wait == "running"), "written_bytes": tick * writes}
            ranks.append(process(11 + rank, 10, tags=tags, read_bytes=0, **used))
        wanted = machine.analyser.needs_stacks
        asked += bool(wanted)
        pairs = zip(ranks, now, strict=True)
        stacks = tuple(ProcessStacks(p.id, machine.clock, tuple(its)) for p, its in pairs if p.id in wanted)
        gpu = GpuSample(0, "GPU-0", "H100", used=2, total=80, utilization=100, power=power, power_limit=700)
        gpus = (replace(gpu, processes=tuple(GpuProcess(p.pid, 1) for p in ranks)),) if power else ()
        traces = Traces(waits=(), stacks=stacks)
        snapshot = machine.tick(launcher, *ranks, seconds=30, traces=traces, gpus=GpuReading(gpus))
    return findings_of(snapshot, "stuck"), asked


def test_a_launch_that_deadlocks_at_its_start_names_the_odd_rank():
    [finding], _ = watch([[REDUCES], [thread("load", 9, "get")]])
    assert finding.summary.endswith(
        ": rank 1 waits in load (train.py:9), in get; rank 0 waits for it in all_reduce"
    )
    assert (finding.suspected, finding.action) == (False, "kill")


@pytest.mark.parametrize(
    ("threads", "options", "words"),
    [
        ([[SPINS], [SPINS]], {"power": 110}, "ranks 0, 1 keep running in train"),
        ([[SPINS], [thread("load", 9, wait="read")]], {"power": 110}, "rank 1 waits in load"),
        ([[REDUCES], [LOOPS]], {}, "rank 1 keeps running in draw"),
        ([[REDUCES], [thread("poll", 4, wait="timer", wakes=9)]], {}, "rank 1 waits in poll"),
        ([[REDUCES], [REDUCES]], {"world": 16}, "ranks 0, 1 wait in train"),
    ],
    ids=["all spin", "one spins", "endless loop", "polls", "other machines"],
)
def test_a_hang_that_could_yet_end_is_only_suspected(threads, options, words):
    [finding], _ = watch(threads, **options)
    assert words in finding.summary
    assert (finding.suspected, finding.action) == (True, None)


@pytest.mark.parametrize(
    ("threads", "options"),
    [
        ([[SPINS], [SPINS]], {}),
        ([[SPINS], [SPINS]], {"power": 600}),
        ([[SPINS], [REDUCES]], {}),
        ([[LOOPS], [BARRIER]], {}),
        ([[BARRIER], [BARRIER]], {"world": 16}),
        ([[STARTS], [STARTS]], {"world": 16}),
        ([[thread("main", 5, "get"), thread(None, 0, "serve_forever", "poll", main=False)], [REDUCES]], {}),
        (lambda tick: [[thread("step", 3, wait="timer")], [replace(REDUCES, runs=tick)]], {}),
    ],
    ids=["matmul", "GPU works", "one computes", "evaluates", "barrier", "rendezvous", "serves", "slow steps"],
)
def test_a_healthy_wait_is_quiet_and_is_seldom_looked_at(threads, options):
    findings, asked = watch(threads, **options)
    assert findings == []
    assert 1 <= asked <= 6  # of 30 ticks


def test_no_stack_is_read_of_a_launch_that_writes():
    assert watch([[REDUCES], [LOOPS]], writes=True) == ([], 0)
