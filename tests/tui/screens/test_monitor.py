import threading

import pytest
from msgspec.structs import replace
from rich.cells import cell_len
from textual import events

from jobtop.errors import BadInputError
from jobtop.snapshot import Ending, Finding, Forecast, Gpu, Limit
from jobtop.units import GIB, MIB
from jobtop_tui.ui.screens.monitor import MonitorScreen
from tests.support.scripted import ScriptedFeed, driven, process, snapshot

ALPHA, BETA, GAMMA = (process(pid, name) for pid, name in ((101, "alpha"), (102, "beta"), (103, "gamma")))
THREE = snapshot(ALPHA, BETA, GAMMA)


def eight_gpus(*processes, **fields):
    gpus = tuple(Gpu(n, "NVIDIA H100 80GB HBM3", 70 * GIB, 80 * GIB, utilization=100) for n in range(8))
    limits = [Limit("host", "RAM", 212 * GIB, 503 * GIB), Limit("cgroup", "/pod", GIB, 64 * GIB)]
    limits += [Limit("gpu", gpu.label, 70 * GIB, 80 * GIB, Forecast(840, 660, 1140)) for gpu in gpus]
    return snapshot(*processes, gpus=gpus, limits=tuple(limits), **fields)


async def targets_of_k(ui):
    await ui.press("k")
    await ui.wait_for("SIGTERM to")
    await ui.press("escape")
    return [target.pid for target in ui.feed.requests[-1].processes]


@pytest.mark.parametrize("opener", ["f6", "ctrl+p"])
async def test_a_list_with_no_room_can_be_paged_and_left(opener):
    async with driven(snapshot(process(101)), size=(80, 2)) as ui:
        await ui.press(opener, "pagedown", "pageup")
        assert ui.app.screen is not ui.monitor
        await ui.press("escape")
        assert ui.app.screen is ui.monitor


async def test_a_row_shows_a_forecast_or_else_growth_and_names_zombies():
    leaking, growing = replace(ALPHA, oom_seconds=2520, growth=1.0), replace(BETA, growth=410 * MIB / 60)
    job = {"train": {"limit": 64 * GIB, "memory": 47 * GIB, "memory_source": "rss", "oom_seconds": 2520}}
    async with driven(snapshot(leaking, growing, replace(GAMMA, state="zombie"), jobs=job)) as ui:
        assert "~42m" in ui.line_with("alpha")
        assert "+410M/min" in ui.line_with("beta")
        assert "ZOMBIE" in ui.line_with("gamma")
        assert all(part in ui.line_with("▾ train") for part in ("≤47/64G", "~42m", "16m"))
        assert "!" not in ui.text


async def test_an_unknown_figure_is_never_shown_as_zero():
    zombie = replace(BETA, state="zombie", gpu_memory=None)
    async with driven(eight_gpus(replace(ALPHA, cpu_percent=None, gpu_memory=None), zombie)) as ui:
        assert "?" not in ui.line_with("beta")
        assert ui.line_with("alpha").split()[:4] == ["101", "ml", "S", "10M"]
        assert " ? " in ui.line_with("alpha")


async def test_eight_gpus_and_findings_leave_room_for_the_tree_at_80_by_24():
    findings = tuple(Finding("stuck", (), f"finding {n}", str(n)) for n in range(30))
    members = [process(pid, f"rank{pid}") for pid in range(1, 30)]
    async with driven(eight_gpus(*members, findings=findings), size=(80, 24)) as ui:
        assert all(f"GPU{n} H100" in ui.text for n in range(8))
        assert ui.text.count("OOM ~14m") == 8
        assert "25 more findings" in ui.text
        assert "rank8" in ui.text
        await ui.press(*["down"] * 30)
        assert "finding 29" in ui.text
        await ui.press("end")
        assert "rank29" in ui.text
        await ui.press("home")
        assert "finding 0" in ui.text and "rank1 " in ui.text


async def test_the_cursor_follows_its_process_when_rows_move():
    async with driven(THREE) as ui:
        await ui.press("down", "down", "down")
        await ui.show(snapshot(process(50, "newcomer"), process(9, job="big", rss=GIB), ALPHA, BETA, GAMMA))
        assert await targets_of_k(ui) == [102]


@pytest.mark.parametrize("successor", [(), (process(102, "beta", start_time=900.0),)])
async def test_when_the_cursors_process_ends_the_next_key_lands_on_no_other(successor):
    async with driven(THREE) as ui:
        await ui.press("down", "down", "down")
        await ui.show(snapshot(ALPHA, *successor, GAMMA))
        await ui.press("k", "enter", "space", "M", "t", "asterisk", "k")
        assert ui.app.screen is ui.monitor
        assert "pid 102 (beta) has ended" in ui.text
        assert not ui.feed.requests and not ui.monitor.main_view.tags
        await ui.press("f4", *"gam", "enter")
        assert await targets_of_k(ui) == [103]


async def test_the_cursors_process_stays_in_view_when_a_twin_would_fold_it():
    async with driven(THREE) as ui:
        await ui.press("down", "down", "down")
        await ui.show(snapshot(ALPHA, BETA, GAMMA, process(104, "beta")))
        assert await targets_of_k(ui) == [102]


async def test_tags_follow_processes_and_ended_ones_do_not_pass_the_key_to_the_cursor():
    async with driven(THREE) as ui:
        await ui.press("down", "down", "space", "space")
        assert await targets_of_k(ui) == [101, 102]
        await ui.show(snapshot(process(101, "reused", start_time=900.0), GAMMA))
        await ui.press("k")
        assert "tagged processes have ended" in ui.text
        assert len(ui.feed.requests) == 1


async def test_k_works_on_a_finding_a_job_and_a_fold_but_not_on_system():
    members = [
        ALPHA,
        process(5, "worker", ppid=101),
        process(6, "worker", ppid=101),
        process(1, job="system"),
    ]
    members[0] = replace(ALPHA, start_time=-1.0)
    findings = (
        Finding("stuck", (101,), "no key", "a"),
        Finding("orphans", (5,), "left over", "b", action="kill"),
    )
    async with driven(snapshot(*members, findings=findings)) as ui:
        assert "k kill" in ui.line_with("left over")
        assert await targets_of_k(ui) == [5]
        await ui.press("down")
        assert await targets_of_k(ui) == [101, 5, 6]
        assert ui.feed.requests[-1].job == "train"
        await ui.press("down", "down")
        assert await targets_of_k(ui) == [5, 6]
        await ui.press("end", "k")
        assert ui.app.screen is ui.monitor
        assert "system is no job" in ui.text


async def test_an_oom_kills_pid_is_never_a_target_since_it_may_have_been_reused():
    async with driven(snapshot(ALPHA, findings=(Finding("oom-killed", (101,), "killed", "a"),))) as ui:
        await ui.press("down", "k")
        assert ui.app.screen is ui.monitor


async def test_keys_pressed_from_htop_habit_plan_nothing():
    async with driven(THREE) as ui:
        await ui.press("down", "down", "T", "K", "I", "M", "P", "F", "c", "x", "delete", "f7", "f8")
        assert ui.app.screen is ui.monitor
        await ui.press("ctrl+c")
    assert not ui.feed.requests
    assert ui.app.return_code == 0


async def test_filter_user_problems_flat_and_sort_change_the_view():
    members = ALPHA, replace(BETA, user="bob", rss=GIB), replace(GAMMA, state="zombie", rss=0)
    async with driven(snapshot(*members)) as ui:

        def names():
            return [name for line in ui.lines[:-2] for name in ("alpha", "beta", "gamma") if name in line]

        for keys, expected in [
            (["backslash", *"alk", "backspace", "enter"], ["alpha"]),
            (["u", "down", "enter"], ["beta"]),
            (["Z"], ["gamma"]),
            (["f6", *["down"] * 5, "enter"], ["beta", "alpha", "gamma"]),
            (["I", "t"], ["gamma", "alpha", "beta"]),
        ]:
            await ui.press(*keys)
            await ui.until(lambda expected=expected: names() == expected)
            await ui.press("escape")
        assert "▾ train" not in ui.text
        assert not ui.feed.requests


async def test_folds_open_and_close():
    async with driven(
        snapshot(ALPHA, process(105, "worker", ppid=101), process(106, "worker", ppid=101))
    ) as ui:
        assert "2× worker" in ui.text and "106" not in ui.text
        await ui.press("end", "plus")
        assert "106" in ui.text
        await ui.press("minus", "minus", "minus")
        assert "alpha  +2" in ui.text
        await ui.press("asterisk")
        assert "alpha" not in ui.text


async def test_the_mouse_selects_sorts_and_opens_details():
    async with driven(snapshot(ALPHA, replace(BETA, rss=GIB))) as ui:
        heading = ui.line_with("COMMAND")
        y = ui.lines.index(heading)
        await ui.pilot.click(offset=(heading.index("MEM"), y))
        assert "beta" in ui.lines[y + 2]
        await ui.pilot.click(offset=(40, y + 3))
        assert await targets_of_k(ui) == [101]
        await ui.pilot.double_click(offset=(40, y + 2))
        await ui.wait_for("beta 102")


@pytest.mark.parametrize(("hint", "shown"), [("? help", "Keys"), ("/ filter", "Filter:")])
async def test_a_click_on_the_key_bar_presses_that_key(hint, shown):
    async with driven(THREE) as ui:
        await ui.pilot.click(offset=(ui.lines[-1].index(hint), len(ui.lines) - 1))
        await ui.wait_for(shown)


async def test_pause_holds_the_picture_and_resuming_catches_up():
    async with driven(THREE) as ui:
        await ui.press("p")
        await ui.show(snapshot(ALPHA))
        assert "PAUSED" in ui.text and "beta" in ui.text
        await ui.press("p")
        assert "PAUSED" not in ui.text and "beta" not in ui.text


async def test_the_span_can_be_chosen_and_the_clock_may_go_back():
    async with driven(THREE) as ui:
        await ui.press("s", "s")
        assert "MEM 10m" in ui.text
        ui.feed.histories = ScriptedFeed().histories
        await ui.show(snapshot(ALPHA, clock=90.0))
        assert " 1m " in ui.line_with("alpha")


async def test_a_tick_repaints_only_the_lines_that_changed(monkeypatch):
    async with driven(THREE) as ui:
        await ui.show(snapshot(ALPHA, BETA, GAMMA, clock=1011.0))
        await ui.pilot.pause()
        before, regions = ui.lines, []
        monkeypatch.setattr(ui.monitor.canvas, "refresh", lambda *changed, **_: regions.extend(changed))
        await ui.show(snapshot(ALPHA, replace(BETA, state="stopped"), GAMMA, clock=1012.0))
        assert [region.y for region in regions] == [
            0,
            before.index(next(it for it in before if "beta" in it)),
        ]


async def test_read_only_is_shown_and_dims_the_action_keys():
    async with driven(replace(THREE, read_only=True)) as ui:
        assert "READ-ONLY" in ui.lines[0]
        assert (" k", "faint") in ui.monitor.key_bar.lines[0]


async def test_the_end_of_the_attached_process_and_of_the_feed_are_shown():
    async with driven(THREE) as ui:
        await ui.show(snapshot(ending=Ending(101, "oom-killed", "alpha was killed for lack of memory")))
        assert "alpha was killed for lack of memory" in ui.text
        ui.feed.put(BadInputError("the link dropped"))
        await ui.wait_for("the link dropped")


async def test_help_and_the_palette_come_from_the_keys_and_a_theme_can_be_set():
    async with driven(THREE, size=(100, 60), theme="nord") as ui:
        assert ui.app.theme == "nord"
        await ui.press("question_mark")
        assert "Kill or signal" in ui.line_with("k F9")
        assert "Time until a limit" in ui.line_with("OOM IN")
        await ui.press("escape", "ctrl+p", *"flat list")
        await ui.wait_for("Key: t F5")
        await ui.until(lambda: "Key: k" not in ui.text)
        await ui.press("enter")
        await ui.until(lambda: ui.monitor.main_view.row_list.view.flat)


async def test_the_screen_takes_its_themes_colours_at_the_start_and_after_a_change():
    async with driven(THREE, theme="nord") as ui:
        assert ui.monitor.styles.background.hex == ui.app.get_theme("nord").background.upper()
        ui.app.theme = "jobtop"
        await ui.until(lambda: ui.monitor.styles.background.hex == "#121212")


async def test_enters_that_arrive_together_run_a_palette_command_once():
    async with driven(THREE) as ui:
        await ui.press("ctrl+p", *"flat list")
        await ui.until(lambda: "Key: t F5" in ui.text and "Key: k" not in ui.text)
        for _ in range(3):
            ui.app.simulate_key("enter")
        await ui.until(lambda: ui.monitor.main_view.row_list.view.flat)
        await ui.pilot.pause()
        assert ui.monitor.main_view.row_list.view.flat


async def test_a_pushed_monitor_waits_for_its_own_feed_and_escape_pops_it():
    other = ScriptedFeed()
    async with driven(THREE) as ui:
        await ui.app.push_screen(MonitorScreen(other))
        await ui.wait_for("Waiting for the first snapshot")
        other.put(snapshot(process(7, "remote")))
        await ui.wait_for("remote")
        await ui.show(snapshot(ALPHA))
        assert "remote" in ui.text
        await ui.press("escape")
        await ui.until(lambda: "alpha" in ui.text and "beta" not in ui.text)
    other.close()


HOSTILE = "[bold red]\x1b]0;owned\x07\n\u202e訓練👩‍🔬e\u0301\udcff[/" + "長" * 3000


@pytest.mark.parametrize("ascii", [False, True])
async def test_any_text_at_any_size_stays_text_on_every_screen(ascii):
    evil = process(101, HOSTILE, HOSTILE, user=HOSTILE, job=HOSTILE, gpu_memory=GIB, oom_seconds=5.0)
    finding = Finding("stuck", (101,), HOSTILE, "a", (HOSTILE,), HOSTILE, "kill")
    shown = eight_gpus(evil, findings=(finding,), host=HOSTILE)
    shown = replace(shown, limits=(*shown.limits, Limit("cgroup", HOSTILE, None, GIB, Forecast(0, 0, None))))
    async with driven(shown, ascii=ascii) as ui:
        assert "[bold red]" in ui.text
        for keys in (
            [],
            ["enter"],
            ["down", "enter"],
            ["down", "enter"],
            ["k"],
            ["l"],
            ["u"],
            ["h"],
            ["ctrl+p"],
        ):
            await ui.press(*keys)
            for size in ((1, 1), (130, 40)):
                await ui.pilot.resize_terminal(*size)
                await ui.until(lambda size=size: {cell_len(line) for line in ui.lines} == {max(size[0], 20)})
                assert all(line.isprintable() and (line.isascii() or not ascii) for line in ui.lines)
            if keys:
                await ui.press("escape")


@pytest.mark.parametrize(
    "fields",
    [lambda pid: {"ppid": 1}, lambda pid: {"ppid": pid - 1}, lambda pid: {"job": f"job{pid}"}],
    ids=["wide", "deep", "a job each"],
)
async def test_the_last_process_of_any_shape_of_tree_can_be_reached_and_is_the_only_target(fields):
    family = [process(pid, f"rank{pid}", rss=(3000 - pid) * MIB, **fields(pid)) for pid in range(2, 2501)]
    async with driven(snapshot(process(1), *family, process(2501, "last", rss=1, **fields(2501)))) as ui:
        await ui.press("end")
        assert "2501" in ui.line_with("last")
        assert await targets_of_k(ui) == [2501]


async def test_g_and_r_open_their_screens():
    feed = ScriptedFeed(THREE)
    feed.plan = lambda request: threading.Event().wait()
    async with driven(feed) as ui:
        await ui.press("down", "down", "g")
        await ui.wait_for("Collect garbage in alpha 101")
        await ui.press("escape", "r")
        await ui.wait_for("No metadata files")


async def test_the_wheel_moves_the_cursor():
    async with driven(THREE) as ui:
        await ui.press("down")
        ui.monitor.canvas.post_message(events.MouseScrollDown(None, 1, 1, 0, 0, 0, False, False, False))
        await ui.until(lambda: ui.monitor.main_view.cursor.row_index == 3)
