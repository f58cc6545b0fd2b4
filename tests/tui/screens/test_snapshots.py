"""Whole screens, compared with the SVG files in `__snapshots__`.

After a change that you meant, run this file with `--snapshot-update` and look at each file that changed.
"""

import re
import time
from types import SimpleNamespace

import pytest
from msgspec.structs import replace
from syrupy.extensions.single_file import SingleFileSnapshotExtension, WriteMode

from jobtop.config import Config
from jobtop.on_request import Details, Interpreter
from jobtop.recording.format import Note, Origin
from jobtop.recording.player import Position
from jobtop.recording.reader import Part
from jobtop.remote import protocol
from jobtop.remote.host import Host
from jobtop.remote.summary import summarise
from jobtop.remote.transports import Transport
from jobtop.sample.tick import MetadataFile
from jobtop.snapshot import Finding, Forecast, Gpu, Limit
from jobtop.units import GIB, MIB
from jobtop_tui.drawing import hosts_overview
from jobtop_tui.ui.screens.hosts import HostsScreen
from jobtop_tui.ui.screens.replay import ReplayScreen
from tests.support import scripted
from tests.support.scripted import ScriptedFeed, driven, driven_screen, process

CLOCKS = range(3000, 3601, 20)
JOB, GROWTH = "slurm:48213", 410 * MIB / 60
FORECAST = Forecast(2520, 2100, 3300)
FINDINGS = (
    Finding("oom-soon", (101,), "train-llm reaches its 64G limit in ~42m (35-55m)", "a", action="gc"),
    Finding("orphans", (201, 202), "2 workers outlived their job and hold 4G", "b", action="kill"),
)
FILES = (
    MetadataFile("/runs/7/train.pid", "pid", "stale", ("pid 77 has ended", "it was written 2h ago")),
    MetadataFile("/runs/8/meta.yaml", "mlflow", "unknown", ("it names no process",)),
    MetadataFile("/runs/9/run.json", "sacred", "live", ("pid 101 runs it",)),
)


def busy_node(clock):
    """A Slurm job that leaks and has a zombie, some orphans, and an idle GPU."""
    rss = 38 * GIB - int(GROWTH * (CLOCKS[-1] - clock))
    used, outlook = rss + 9 * GIB, {"oom_seconds": FORECAST.seconds, "growth": GROWTH}
    busy = {"state": "running", "cpu_percent": 101.0, "gpu_memory": 71 * GIB, "gpu_role": "compute"}
    busy |= {"gpus": (0,), "gpu_percent": 97}
    return scripted.snapshot(
        process(1, "init", job="system", user="root"),
        process(100, "torchrun", "train.py", job=JOB),
        process(101, "python", "train.py", ppid=100, job=JOB, rss=rss, oom_limit=JOB, **busy, **outlook),
        *(process(pid, "pt_data_worker", ppid=101, job=JOB, rss=3 * GIB, pss=GIB) for pid in range(110, 114)),
        process(120, "ffmpeg", ppid=101, job=JOB, state="zombie", rss=0),
        *(process(pid, "pt_data_worker", job="orphans", rss=2 * GIB, gpu_memory=GIB) for pid in (201, 202)),
        clock=float(clock),
        jobs={JOB: {"name": "train-llm", "kind": "slurm", "memory": used, "limit": 64 * GIB, **outlook}},
        gpus=(
            Gpu(0, "NVIDIA A100", 71 * GIB, 80 * GIB, utilization=97, temperature=61, pids=(101,)),
            Gpu(1, "NVIDIA A100", 2 * GIB, 80 * GIB, utilization=0, pids=(201, 202), idle_seconds=7200),
        ),
        limits=(
            Limit("host", "RAM", 212 * GIB, 503 * GIB),
            Limit("slurm", JOB, used, 64 * GIB, FORECAST, GROWTH, JOB, (101,)),
            Limit("gpu", "GPU0", 71 * GIB, 80 * GIB),
            Limit("gpu", "GPU1", 2 * GIB, 80 * GIB),
        ),
        findings=FINDINGS,
        metadata=FILES,
    )


class BusyNodeFeed(ScriptedFeed):
    def __init__(self):
        super().__init__(*map(busy_node, CLOCKS))

    def details(self, process):
        python = Interpreter("/srv/llm/.venv/bin/python", "Python", "3.12.4", "/srv/llm/.venv", "venv")
        return Details(process, "/srv/llm", python, cgroup="/slurm/job_48213", limits=(JOB,), threads=33)

    def metadata_log(self, path):
        return ("step 4100 loss 1.92", "CUDA out of memory")


class PausedPlayer(BusyNodeFeed):
    playing, speed, message = False, 1, ""
    position = Position(Part(1, Origin(), True, 3000, 4000), 3600, 1, 1, [Note("finding", 0, 3300, "a leak")])

    @property
    def snapshot(self):
        return self.latest


class SvgFiles(SingleFileSnapshotExtension):
    file_extension = "svg"
    _write_mode = WriteMode.TEXT


@pytest.fixture(autouse=True)
def same_everywhere():
    """Fix the time zone, and the colours that the terminal seems to have."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "UTC")
        patch.setenv("TERM", "xterm-256color")
        patch.setenv("COLORTERM", "truecolor")
        patch.delenv("NO_COLOR", raising=False)
        time.tzset()
        yield
    time.tzset()


@pytest.fixture
def expected(snapshot):
    return snapshot.use_extension(SvgFiles)


async def picture(ui, last_to_appear):
    """Textual's export of the screen, without its generated id, its web fonts and its clipping paths."""
    await ui.wait_for(last_to_appear)
    await ui.pilot.pause()
    svg = re.sub(r"terminal-\d+", "t", ui.app.export_screenshot(simplify=True))
    svg = re.sub(r'(?s)@font-face \{.*?\}|<defs>.*?</defs>|<!--.*?-->| clip-path="[^"]*"', "", svg)
    svg = svg.replace("&#160;", "\N{NO-BREAK SPACE}").replace("<svg ", '<svg xml:space="preserve" ')
    return re.sub(r"\s*\n\s*", "\n", svg)


@pytest.mark.parametrize("size", [(80, 24), (120, 40)], ids=["80x24", "120x40"])
async def test_monitor(expected, size):
    async with driven(BusyNodeFeed(), size) as ui:
        await ui.press(*["down"] * 5)
        assert await picture(ui, "ZOMBIE") == expected


async def test_details(expected):
    async with driven(BusyNodeFeed(), (120, 36)) as ui:
        await ui.press(*["down"] * 4, "enter")
        assert await picture(ui, "Python 3.12.4") == expected


async def test_kill_dialog(expected):
    async with driven(BusyNodeFeed(), (80, 24)) as ui:
        await ui.press("k")
        assert await picture(ui, "Kill 2 ") == expected


async def test_metadata(expected):
    async with driven(BusyNodeFeed(), (80, 24)) as ui:
        await ui.press("r")
        assert await picture(ui, "CUDA out of memory") == expected


async def test_hosts(expected, monkeypatch):
    frozen = SimpleNamespace(monotonic=lambda: CLOCKS[-1], strftime=lambda _: "  12:00:00 ")
    monkeypatch.setattr(hosts_overview, "time", frozen)
    leaking = busy_node(CLOCKS[-1])
    steady_jobs = tuple(replace(job, memory=30 * GIB, oom_seconds=None) for job in leaking.jobs)
    healthy = replace(leaking, findings=(), limits=(), jobs=steady_jobs)
    hosts = [Host(f"gpu-0{number}", Transport(list), protocol.Start()) for number in range(1, 5)]
    for host, shown in zip(hosts, (healthy, leaking, healthy), strict=False):  # the last is still connecting
        host.summary = summarise(shown)
        host.memory.add(0, host.summary.memory_used)
        host.gpu_memory.add(0, host.summary.gpu_used)
    async with driven_screen(HostsScreen(hosts, None, Config()), (120, 16)) as ui:
        assert await picture(ui, "connecting…") == expected


async def test_replay(expected):
    player = PausedPlayer()
    async with driven_screen(ReplayScreen(player), (80, 24), player) as ui:
        assert await picture(ui, "paused") == expected
