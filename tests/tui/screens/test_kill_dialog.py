import signal
import threading

import psutil
from textual.events import Click

from jobtop import config
from jobtop.live import LiveFeed, Scope
from jobtop.sources.linux.procfs import Procfs
from tests.support.processes import is_alive, wait_until
from tests.support.scripted import ScriptedFeed, driven, process, snapshot

TWO = snapshot(process(101, "alpha"), process(102, "beta"))


def attached(pid, **settings):
    feed = LiveFeed(config.load(interval=0.1, **settings), Scope(attach=Procfs().find(pid, None)))
    feed.latest = feed.tick()
    return driven(feed)


def parent_and_child(spawn, script):
    parent = spawn.command("sh", "-c", script)
    child = int(parent.stdout.readline())
    wait_until(lambda: psutil.Process(parent.pid).name() == "sleep")
    return parent.pid, child


async def confirm(ui):
    await ui.wait_for(" to ")
    await ui.until(lambda: ui.app.screen.query_one("#apply").display)
    await ui.press("right", "enter")


async def test_cancel_has_the_focus_so_enter_changes_nothing():
    async with driven(TWO) as ui:
        await ui.press("k")
        await ui.wait_for("SIGTERM to 2 processes")
        await ui.press("k", "y", "enter")
        await ui.until(lambda: ui.app.screen is ui.monitor)
        assert not ui.feed.applied


async def test_what_is_applied_is_the_plan_that_was_shown_however_the_job_changes():
    async with driven(TWO) as ui:
        await ui.press("k")
        await ui.wait_for("SIGTERM to 2 processes")
        await ui.show(snapshot(*TWO.processes, process(103, "gamma")))
        await confirm(ui)
        await ui.wait_for("2 processes ended")
        assert [[target.pid for target in plan.targets] for plan in ui.feed.applied] == [[101, 102]]


async def test_a_targets_script_and_arguments_show_at_80_columns():
    command = ("/home/ml/miniconda3/envs/llm/bin/python", "/home/ml/projects/llm/train.py", "--seed=2")
    async with driven(snapshot(process(101, command=command)), size=(80, 24)) as ui:
        await ui.press("k")
        await ui.wait_for("10M  python train.py --seed=2")


async def test_a_kill_works_when_no_thread_can_be_started(monkeypatch):
    def refuse(_):
        raise RuntimeError("can't start new thread")

    async with driven(TWO) as ui:
        await ui.show(snapshot(*TWO.processes))
        with monkeypatch.context() as patch:
            patch.setattr(threading.Thread, "start", refuse)
            await ui.press("k")
            await confirm(ui)
            await ui.wait_for("2 processes ended")


async def test_a_new_choice_takes_the_old_plan_and_the_focus_away():
    feed, go_on = ScriptedFeed(TWO), threading.Event()
    async with driven(feed) as ui:
        await ui.press("k")
        await ui.wait_for("Kill 2")
        plan, feed.plan = feed.plan, lambda request: go_on.wait() and plan(request)
        await ui.press("right", "s", "9", "enter")
        assert ui.app.focused.id == "cancel"
        assert "Kill 2" not in ui.text
        go_on.set()
        await ui.wait_for("SIGKILL to 2 processes")
        await confirm(ui)
        await ui.wait_for("ended")
        assert [plan.signal for plan in feed.applied] == [signal.SIGKILL]


async def test_the_second_click_of_a_double_click_applies_nothing():
    async with driven(TWO) as ui:
        await ui.press("k")
        await ui.wait_for("Kill 2")
        apply = ui.app.screen.query_one("#apply")
        apply.post_message(Click(apply, 1, 0, 0, 0, 1, False, False, False, chain=2))
        await ui.pilot.pause()
        assert not ui.app.screen.started
        await ui.pilot.click("#apply")
        await ui.wait_for("2 processes ended")


def type_at_once(ui, *keys):
    for key in keys:
        ui.app.simulate_key(key)


async def test_keys_typed_before_the_plan_was_shown_are_no_consent():
    async with driven(TWO) as ui:
        type_at_once(ui, "k", *["f12"] * 200, "right", "enter")
        await ui.until(lambda: ui.app.focused and ui.app.focused.id == "apply")
        await ui.press("s", "down", "enter")
        await ui.wait_for("SIGKILL to 2 processes")
        assert not ui.feed.applied


async def test_each_key_of_a_burst_goes_to_the_screen_that_the_one_before_left():
    async with driven(TWO) as ui:
        type_at_once(ui, "f6", "enter", "k", "escape", "ctrl+p", *"limit", "enter", "escape", "k", "s", "k")
        await ui.wait_for("Send which signal?")
        await ui.until(lambda: ui.app.screen.query_one("OptionList").highlighted == 1)
        await ui.press("enter")
        await ui.wait_for("SIGKILL to 2 processes")
        assert len(ui.app.screen_stack) == 2


async def test_an_outcome_is_reported_after_its_dialog_was_closed():
    feed, go_on = ScriptedFeed(TWO), threading.Event()
    apply, feed.apply = feed.apply, lambda plan: go_on.wait() and apply(plan)
    async with driven(feed) as ui:
        await ui.press("k")
        await confirm(ui)
        await ui.wait_for("Sending SIGTERM")
        await ui.press("escape")
        go_on.set()
        await ui.until(lambda: ui.notifications == ["2 processes ended"])


async def test_a_real_process_can_be_killed_alone(spawn):
    parent, child = parent_and_child(spawn, "tail -f /dev/null & echo $!; exec sleep 600")
    async with attached(parent) as ui:
        await ui.press("down", "down", "k")
        await ui.wait_for("SIGTERM to 2 processes")
        await ui.press("t")
        await ui.wait_for("SIGTERM to 1 process")
        await confirm(ui)
        await ui.wait_for("1 process ended")
    assert not is_alive(parent) and is_alive(child)


async def test_killing_a_real_zombie_explains_and_offers_its_parent(spawn):
    parent, child = parent_and_child(spawn, "sleep 600 & echo $!; exec sleep 601")
    psutil.Process(child).kill()
    wait_until(lambda: not is_alive(child))
    async with attached(parent) as ui:
        await ui.press("end", "k")
        await ui.wait_for("is a zombie")
        assert "jobtop kill" not in ui.text
        await ui.press("right", "enter")
        await ui.wait_for("SIGTERM to 1 process")
        assert ui.app.focused.id == "cancel" and is_alive(parent)
        await confirm(ui)
        await ui.wait_for("1 process ended")
    assert not is_alive(parent)


async def test_read_only_refuses_with_its_reason(spawn):
    sleeper = spawn.command("sleep", 600)
    async with attached(sleeper.pid, read_only=True) as ui:
        await ui.press("k")
        await ui.wait_for("--read-only was given")
        assert not ui.app.screen.query_one("#apply").display


async def test_after_a_kill_it_offers_to_reset_the_file_that_the_job_left(spawn, tmp_path):
    sleeper = spawn.command("sleep", 600, cwd=tmp_path)
    (tmp_path / "job.pid").write_text(f"{sleeper.pid}\n")
    async with attached(sleeper.pid) as ui:
        await ui.press("k")
        await confirm(ui)
        await ui.wait_for("1 metadata file of this job can now be reset")
        await ui.press("right", "enter")
        await ui.wait_for("Reset 1")
        assert ui.app.focused.id == "cancel" and (tmp_path / "job.pid").exists()
