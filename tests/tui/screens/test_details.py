from msgspec.structs import replace

from jobtop.errors import BadInputError
from jobtop.on_request import Details, Interpreter
from jobtop.snapshot import Finding, Forecast, Gpu, Limit
from jobtop.units import GIB, MIB
from tests.support.scripted import ScriptedFeed, driven, process, snapshot

AGENT = process(100, "agent")
TRAINER = process(101, "python", "train.py", ppid=100, rss=38 * GIB, oom_seconds=2520, oom_limit="/job")
LIMIT = Limit(
    "cgroup", "/job", 47 * GIB, 64 * GIB, Forecast(2520, 2100, 3300), 410 * MIB / 60, "train", (101,), 101,
    heap=40 * GIB, shared=7 * GIB, cache=9 * GIB, high=60 * GIB, throttled=True, stalled_percent=12.5,
)  # fmt: skip
FINDING = Finding(
    "oom-soon", (101,), "train is near", "oom-soon:/job", ("47G of 64G is used.",), "Add memory."
)
DETAILS = Details(
    TRAINER.id,
    interpreter=Interpreter("/venv/bin/python", "Python", "3.10.4", "/venv", "venv"),
    launcher=(100, Interpreter("/usr/bin/python3", "Python", "3.8.10", "/agent", "conda")),
    cgroup="/job",
    limits=("/job",),
    threads=33,
    open_files=("/data/shard-7",),
    waits_on="a pipe",
    stack="step (train.py:9)",
    unknown={"folder": "only its owner may read it", "pss": "the config turns PSS off"},
)
SHOWN = snapshot(AGENT, TRAINER, limits=(LIMIT,), findings=(FINDING,), jobs={"train": {"limit": 64 * GIB}})


def with_details():
    feed = ScriptedFeed(SHOWN)
    feed.details = lambda _: DETAILS
    return driven(feed, size=(110, 60))


def missing(ui, *parts):
    return [part for part in parts if part not in ui.text]


async def test_a_process_shows_its_chart_all_its_details_and_why_some_are_unknown():
    async with with_details() as ui:
        await ui.press("end", "enter")
        await ui.wait_for("/data/shard-7")
        assert not missing(
            ui, "OOM ~42m (35-55m)", "this process 38G", "47G counts against the limit",
            "Python 3.10.4", "/venv (venv)", "agent 100 runs Python 3.8.10", "47/64G  /job", "a pipe",
            "step (train.py:9)", "unknown: only its owner may read it", "PSS unknown: the config",
        )  # fmt: skip
        assert "33" in ui.line_with("threads")


async def test_a_tasks_gpu_and_both_pythons_are_in_view_at_80x24():
    task = process(101, "python", "train.py", ppid=100, gpu_memory=GIB, gpu_role="compute")
    feed = ScriptedFeed(snapshot(AGENT, task, gpus=(Gpu(3, "A100", GIB, 80 * GIB, pids=(101,)),)))
    feed.details = lambda _: DETAILS
    async with driven(feed, size=(80, 24)) as ui:
        await ui.press("end", "enter")
        await ui.wait_for("Python 3.10.4")
        assert not missing(ui, "1G (compute on GPU3)", "/venv (venv)", "Python 3.8.10", "/agent (conda)")


async def test_a_job_shows_its_interpreter_beside_its_launchers():
    async with with_details() as ui:
        await ui.press("down", "down", "enter")
        await ui.wait_for("Python 3.10.4")
        assert not missing(
            ui,
            "runs Python 3.8.10",
            "in /agent (conda)",
            "38/64G that cannot be reclaimed",
            "train is near",
            "python train.py",
        )


async def test_a_finding_shows_its_evidence_remedy_and_limit():
    async with with_details() as ui:
        await ui.press("enter")
        await ui.wait_for("47G of 64G is used.")
        assert not missing(ui, "Add memory.", "forecast and its range", "python train.py")


async def test_every_limit_shows_its_split_growth_victim_and_pressure():
    async with with_details() as ui:
        await ui.press("l")
        await ui.wait_for("47/64G")
        assert not missing(
            ui, "heap 40G", "shared memory 7G", "9G", "+410M/min", "the kernel would kill train.py 101",
            "is throttling", "12.5% of the last 10 s",
        )  # fmt: skip


async def test_details_follow_their_process_and_do_not_pass_to_one_that_reuses_its_pid():
    async with with_details() as ui:
        await ui.press("end", "enter")
        await ui.show(snapshot(AGENT, replace(TRAINER, rss=40 * GIB)))
        await ui.wait_for("RSS 40G")
        await ui.show(snapshot(AGENT, process(101, "newcomer", start_time=900.0)))
        await ui.wait_for("ENDED")
        await ui.press("k")
        assert "RSS 40G" in ui.text and "newcomer" not in ui.text
        assert not ui.feed.requests


async def test_details_that_cannot_be_read_say_why():
    def refuse(_):
        raise BadInputError("a recording holds no details")

    feed = ScriptedFeed(SHOWN)
    feed.details = refuse
    async with driven(feed, size=(80, 24)) as ui:
        await ui.press("end", "enter", "end")
        await ui.wait_for("a recording holds no details")


async def test_a_long_message_takes_more_lines_and_gives_them_back():
    async with driven(snapshot(process(1)), size=(80, 24)) as ui:
        ui.monitor.key_bar.say("word " * 20 + "the point")
        await ui.wait_for("the point")
        await ui.press("down")
        await ui.until(lambda: "q quit" in ui.lines[-1] and "──" in ui.lines[-2])
