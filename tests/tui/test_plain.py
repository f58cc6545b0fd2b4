from jobtop.snapshot import Finding, Forecast, Gpu, Limit
from jobtop.units import GIB
from jobtop_tui.cli.plain import snapshot_lines
from tests.support.processes import JOBTOP, run_jobtop
from tests.support.scripted import process, snapshot
from tests.support.terminal import Terminal


def test_the_text_view_has_limits_findings_and_every_process():
    members = [process(10), *(process(pid, "worker", ppid=10) for pid in (11, 12)), process(13, job="system")]
    shown = snapshot(
        *members,
        limits=(Limit("cgroup", "/job", 47 * GIB, 64 * GIB, Forecast(2520, 2100, 3300)),),
        gpus=(Gpu(0, "A100", None, None, fault="it fell off the bus"),),
        findings=(Finding("stuck", (10,), "train makes no progress", "id"),),
    )
    lines = snapshot_lines(shown, ascii=False)
    text = "\n".join(lines)
    assert "47/64G  /job  OOM ~42m (35-55m)" in text
    assert "it fell off the bus" in text
    assert "! train makes no progress" in lines
    assert [line.split()[0] for line in lines if line[:6].strip().isdigit()] == ["10", "11", "12", "13"]


def test_a_jobs_limit_says_whose_it_is():
    [job] = snapshot(process(10)).jobs
    shown = snapshot(process(10), limits=(Limit("cgroup", "/docker/3ed5", GIB, 2 * GIB, job=job.id),))
    assert f"/docker/3ed5  ({job.name})" in "\n".join(snapshot_lines(shown, ascii=False))


def test_hostile_names_stay_text_and_ascii_is_ascii():
    shown = snapshot(process(1, "\x1b]0;owned\x07", "a\nb", "訓練"), process(2, ppid=1))
    assert all(line.isprintable() for line in snapshot_lines(shown, ascii=False))
    assert all(line.isascii() for line in snapshot_lines(shown, ascii=True))


def test_a_terminal_gets_one_line_for_each_process_and_a_pipe_the_whole_command(spawn):
    command = "snapshot", "-p", spawn.command("sh", "-c", "read _", "x" * 300).pid
    assert "x" * 300 in run_jobtop(*command).stdout
    with Terminal(JOBTOP, *command, size=(80, 24)) as terminal:
        terminal.wait_for("xxx…")
