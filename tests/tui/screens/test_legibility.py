"""What a small screen must still say, and the names that its pages share."""

import pytest

from jobtop.snapshot import Finding, Gpu, Limit
from jobtop.units import GIB
from jobtop_tui.drawing.action_targets import title_of
from jobtop_tui.drawing.styled_text import text_of
from jobtop_tui.drawing.table import Table
from jobtop_tui.drawing.verdict import verdict
from tests.support.scripted import driven, process, snapshot

JOB = "torchrun:10"
NODE = snapshot(
    process(10, "python", "torchrun", "fit.py", job=JOB),
    *(process(pid, "python", "-u", "fit.py", ppid=10, job=JOB, rank=pid - 11) for pid in (11, 12)),
    *(process(pid, "pt_data_worker", ppid=12, job=JOB, rank=1) for pid in (21, 22)),
    jobs={JOB: {"name": "fit.py", "limit": GIB}},
    gpus=(Gpu(0, "A100", GIB, 80 * GIB),),
    limits=(Limit("cgroup", "/train", GIB // 2, GIB, job=JOB, growing=(12,)),),
    findings=(Finding("stuck", (12,), "fit.py 12 makes no progress", "a", job=JOB),),
)


async def test_a_narrow_command_column_shows_the_script_and_the_workers_name():
    async with driven(NODE, (80, 24)) as ui:
        assert "rank 1 fit.py" in ui.text
        assert "▸ 2× pt_data" in ui.text


def test_no_width_from_100_up_squeezes_the_command_on_a_gpu_node():
    assert min(Table.of(NODE, width, 99_999).command_width for width in range(100, 250)) >= 30


async def test_a_wide_command_column_keeps_the_interpreter():
    async with driven(NODE, (140, 24)) as ui:
        assert "rank 1 python -u fit.py" in ui.text


@pytest.mark.parametrize(
    ("key", "names"),
    [
        ("k", ["Kill fit.py 12"]),
        ("enter", ["fit.py (torchrun:10)"]),
        ("l", ["fit.py (torchrun:10)", "what grows    fit.py 12"]),
    ],
)
async def test_a_page_names_a_process_and_a_job_as_the_finding_did(key, names):
    async with driven(NODE, (80, 24)) as ui:
        await ui.press("down", key)
        for name in names:
            await ui.wait_for(name)


def test_a_launcher_and_a_worker_are_not_named_after_the_script_of_the_ranks():
    worker = process(2, "pt_data_worker", command=("python", "fit.py"))
    assert [title_of(it) for it in (process(1, "torchrun", "fit.py"), worker)] == [
        "torchrun 1",
        "pt_data_worker 2",
    ]


def test_findings_with_the_same_advice_give_it_once():
    findings = [
        Finding("oom-soon", (1,), name, name, remedy="Save it.", action="gc") for name in ("RAM", "GPU0")
    ]
    assert [text_of(line).split()[-1] for line in verdict(findings, False, 80)] == [
        "RAM",
        "GPU0",
        "it.",
        "GC",
    ]


async def test_the_most_urgent_finding_comes_back_when_there_is_room():
    findings = tuple(Finding("stuck", (1,), f"trouble {number}", str(number)) for number in range(8))
    async with driven(snapshot(process(1), findings=findings), (80, 16)) as ui:
        await ui.press(*["down"] * 8)
        assert "trouble 0" not in ui.text
        await ui.pilot.resize_terminal(80, 40)
        await ui.wait_for("trouble 0")


async def test_no_description_in_the_setup_is_cut_off():
    async with driven(NODE, (80, 40)) as ui:
        await ui.press("f2")
        await ui.wait_for("COMMAND")
        assert "…" not in ui.text
