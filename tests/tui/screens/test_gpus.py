"""The GPU view, and each process's GPUs on its row."""

import re
from functools import partial

import pytest
from msgspec.structs import replace

from jobtop.errors import BadInputError
from jobtop.sample.gpu import GpuDetails, Xid
from jobtop.snapshot import Gpu, Limit, ProcessOnGpu
from jobtop.units import GIB, MIB
from jobtop_tui.drawing.columns import index_ranges
from jobtop_tui.drawing.glyphs import to_ascii
from jobtop_tui.drawing.gpus import GpusPage
from jobtop_tui.drawing.header import header
from jobtop_tui.drawing.sparkline import Window
from jobtop_tui.drawing.styled_text import text_of, width_of
from tests.support import scripted
from tests.support.scripted import ScriptedFeed, driven, process
from tests.tui.screens.test_snapshots import expected, picture, same_everywhere  # noqa: F401

DETAILS = GpuDetails(
    "570.86.15", "12.8", None, 2619, 0, "default", True, 0, 0, 5, 16, 900 * MIB, 6 * GIB, 98 * GIB, 97 * GIB,
    {"fan": "not supported"},
)  # fmt: skip


def node(clock=1000, **changes):
    """Eight ranks, of which the fourth is on a GPU that is too hot, and the sixth on one with errors."""
    ranks, gpus = [], []
    for index in range(8):
        hot, pid, used = index == 3, 100 + index, (50 + index) * GIB
        busy = (99 - (clock // 10 + index) % 3 * 9) // (1 + hot)
        use = {"gpu_memory": used, "gpus": (index,), "gpu_percent": busy}
        ranks.append(process(pid, "python", "train.py", rank=index, **use))
        gpu = Gpu(
            index, "NVIDIA H100", used, 80 * GIB, utilization=busy, temperature=91 if hot else 60,
            power=6 * busy, power_limit=700, pids=(pid,), processes=(ProcessOnGpu(pid, used, busy),),
            memory_utilization=40, sm_clock=705 if hot else 1980, max_sm_clock=1980,
            throttled=("hardware", "hardware-thermal") * hot, ecc_corrected=0,
            ecc_uncorrected=int(index == 5),
            xids=(Xid(48, 880),) * (index == 5), details=DETAILS,
        )  # fmt: skip
        gpus.append(replace(gpu, **changes))
    limits = tuple(Limit("gpu", gpu.label, gpu.used, gpu.total) for gpu in gpus if gpu.total)
    return scripted.snapshot(*ranks, clock=float(clock), gpus=tuple(gpus), limits=limits)


def page(snapshot, width=80, height=22):
    return GpusPage(snapshot, ScriptedFeed(snapshot).histories, "not read yet", width).lines(height)


def text(snapshot):
    return " ".join(" ".join(map(text_of, page(snapshot))).split())


@pytest.mark.parametrize("size", [(80, 24), (120, 40)], ids=["80x24", "120x40"])
async def test_gpus(expected, size):  # noqa: F811
    async with driven(ScriptedFeed(*map(node, range(880, 1001, 10))), size) as ui:
        await ui.press("G")
        assert await picture(ui, "Xid 48 2m ago") == expected


@pytest.mark.parametrize("width", [80, 96, 104, 110, 118, 136, 150, 200])
def test_eight_gpus_fit_with_their_widest_figures(width):
    lines = page(node(power=1000, power_limit=1200, ecc_corrected=10**6, temperature=100), width)
    assert len(lines) <= 22
    assert max(map(width_of, lines)) <= width
    assert "?" not in to_ascii("".join(map(text_of, lines)))


def test_a_gpu_that_shares_ram_keeps_the_columns_of_the_main_screen():
    def column(snapshot):
        lines = header(snapshot, ScriptedFeed(snapshot).histories, partial(Window.at, 1000, 0), [], 80, 24)
        return text_of(lines[1]).index("%")

    assert column(node(used=None, total=None, unified=True)) == column(node())


def test_a_figure_that_is_not_given_is_blank_with_its_reason():
    unknown = {"power": "not supported", "ecc_uncorrected": "no permission"}
    shown = text(node(power=None, ecc_uncorrected=None, details=None, unknown=unknown))
    assert "GPU0 60°C 1980/1980 no GPU1" in shown
    assert "Not supported: power. Not read yet: fan, PCIe, NVLink. No permission: ECC." in shown


def test_mig_instances_share_one_row_of_sensors_and_a_lost_gpu_says_so():
    whole = node()
    slices = [
        replace(whole.gpus[0], instance=n, name="H100 MIG 2g.20gb", utilization=None, processes=(), pids=())
        for n in (1, 2)
    ]
    shown = text(replace(whole, gpus=(*slices, Gpu(1, "H100", None, None, fault="GPU is lost"))))
    assert re.search(r"GPU0/1 .*MIG 2g.20gb nobody GPU0/2 .*GPU1 GPU is lost", shown)
    assert shown.count("/700W") == 1


def test_each_process_on_a_shared_gpu_is_listed_with_its_share():
    uses = ProcessOnGpu(100, GIB, 20), ProcessOnGpu(101, 3 * GIB, 70), ProcessOnGpu(None, 2 * GIB, None)
    shown = text(replace(node(), gpus=(replace(node().gpus[0], processes=uses, pids=(100, 101)),)))
    assert re.search(r"3G 70% compute 101 ml rank 1 .* 2G compute a process out of sight .* 1G 20% ", shown)


async def test_the_view_asks_for_the_details_and_says_why_it_gets_none():
    class Recorded(ScriptedFeed):
        def want_gpu_details(self):
            raise BadInputError("not recorded")

    async with driven(Recorded(node(details=None)), (80, 24)) as ui:
        await ui.press("G")
        await ui.wait_for("Not recorded: fan, PCIe, NVLink")


async def test_the_slow_rank_stands_out_on_its_row_and_in_its_details():
    async with driven(ScriptedFeed(node()), (80, 24)) as ui:
        await ui.wait_for("53G   45 3 ")
        await ui.press("end", *["up"] * 4, "enter")
        await ui.wait_for("45% of GPU3, where it holds 53G")


def test_indexes_are_written_as_ranges():
    assert [index_ranges(it) for it in ((), (3,), (6, 0, 1, 2, 3))] == ["", "3", "0-3,6"]
