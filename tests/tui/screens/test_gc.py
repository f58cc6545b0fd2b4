"""The GC dialog, on real processes."""

import contextlib
import signal

import psutil

from jobtop.actions.gc import GcPlan, Target
from jobtop.config import Config
from jobtop.live import LiveFeed, Scope
from jobtop.sources.linux.procfs import Procfs
from jobtop.units import MIB
from tests.support.collecting import HOOKED, is_well, needs_late_hooks, start_garbage
from tests.support.processes import wait_until
from tests.support.scripted import ScriptedFeed, driven, process, snapshot


@contextlib.asynccontextmanager
async def dialog_on(job, limit=None):
    feed = LiveFeed(Config(interval=0.2), Scope(attach=Procfs().find(job.pid), limit=limit))
    feed.latest = feed.settled(0)
    async with driven(feed) as ui:
        await ui.press("end", "g")
        yield ui


async def test_the_key_is_offered_only_where_it_can_work(spawn):
    needs_late_hooks()
    stopped = start_garbage(spawn, "tidy")
    stopped.send_signal(signal.SIGSTOP)
    wait_until(lambda: psutil.Process(stopped.pid).status() == "stopped")
    for job, on_row, in_details in (
        (start_garbage(spawn, "tidy"), True, True),
        (spawn.command("cat"), False, False),
        (stopped, True, False),  # which only a look inside it shows
    ):
        feed = LiveFeed(Config(interval=0.2), Scope(attach=Procfs().find(job.pid)))
        feed.latest = feed.settled(0)
        async with driven(feed) as ui:
            await ui.press("end")
            assert ("k kill" in ui.text, "g GC" in ui.text) == (True, on_row)
            await ui.press("enter")
            await ui.until(lambda shown=in_details: "esc back" in ui.text and ("g GC" in ui.text) == shown)


def rss(job):
    return psutil.Process(job.pid).memory_info().rss


async def test_g_shows_the_plan_then_the_result_and_marks_the_chart(spawn):
    job = start_garbage(spawn, "working", env=HOOKED)
    async with dialog_on(job) as ui:
        await ui.wait_for(f".py {job.pid}: jobtop's Python hook")
        assert ui.app.focused.id == "cancel"
        assert rss(job) > 100 * MIB
        await ui.press("right", "enter")
        await ui.wait_for("freed 10")
        assert [process.pid for process in ui.monitor.actions.gc_state.marks] == [job.pid]


async def test_a_signal_can_be_chosen_where_there_is_no_hook(spawn):
    job = start_garbage(spawn, "handler")
    async with dialog_on(job) as ui:
        await ui.wait_for("s use a signal")
        await ui.press("s", "s")
        await ui.wait_for("does not catch SIGUSR2")
        await ui.press("s", "s")
        await ui.wait_for("SIGUSR1, to its own handler")
        await ui.press("right", "enter")
        await ui.wait_for("freed 10")
    assert is_well(job)


async def test_every_button_fits_in_80_columns():
    hooked, bare = (process(pid, "python", "train.py") for pid in (10, 11))
    feed = ScriptedFeed(snapshot(hooked, bare))
    targets = (
        Target(hooked.id, "python", "hook", ""),
        Target(bare.id, "python", "late-hook", "", warning="risk"),
    )
    feed.plan = lambda _: GcPlan(targets, cuda=True)
    async with driven(feed, (80, 24)) as ui:
        await ui.press("g")
        await ui.wait_for("Collect anyway")
        await ui.press("c")
        await ui.wait_for("c empty CUDA")
        await ui.wait_for("a auto-GC off")


async def test_auto_gc_goes_on_after_the_dialog_has_closed(spawn):
    job = start_garbage(spawn, "working", env=HOOKED)
    async with dialog_on(job, limit=120 * MIB) as ui:
        await ui.wait_for("auto-GC off")
        await ui.press("a", "escape")
        await ui.wait_for("AUTO-GC")
        await ui.until(lambda: rss(job) < 50 * MIB)
