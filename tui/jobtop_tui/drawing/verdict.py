"""What is wrong with a job or a process and what to do about it, with which the details open."""

from collections.abc import Iterable, Mapping
from itertools import groupby

from jobtop.snapshot import Finding, Job, Process, held_by
from jobtop.text import counted, printable
from jobtop.units import MIB, format_size
from jobtop_tui.drawing.findings import finding_style, key_hint, offered
from jobtop_tui.drawing.labelled_fields import LABEL_WIDTH, field
from jobtop_tui.drawing.styled_text import Line, inset, paragraph

MAX_FINDINGS = 3  # more would push all else off a small screen
MIN_GAP, MIN_GAP_SHARE = 4 * MIB, 0.05  # less is lost in the rounding of the figures


def _summary(finding: Finding, width: int) -> list[Line]:
    style = f"{finding_style(finding)} strong"
    return paragraph(printable(finding.summary), width - 1, style, (" ! ", style))


def _advice(remedy: str, keys: Iterable[str], read_only: bool, width: int) -> list[Line]:
    hints = [span for key in keys if key != "details" for span in key_hint(key, read_only)]
    press: list[Line] = [[(" press".ljust(LABEL_WIDTH), "muted"), *hints]] if hints else []
    return field("what to do", remedy, width, "good") + press


def verdict(findings: Iterable[Finding], read_only: bool, width: int) -> list[Line]:
    """The findings about one job or process, the most urgent first. Shared advice is given once."""
    found = list(findings)
    if not found:
        return inset("jobtop has no finding about it.", width - 1, "muted")
    lines: list[Line] = []
    for advice, alike in groupby(found[:MAX_FINDINGS], lambda finding: (finding.remedy, offered(finding))):
        lines += [line for finding in alike for line in _summary(finding, width)]
        lines += _advice(*advice, read_only, width)
    if rest := found[MAX_FINDINGS:]:
        lines += inset(f"The main screen has {counted(len(rest), 'more finding')}.", width - 1, "muted")
    return lines


def memory_gap(job: Job, processes: Mapping[int, Process]) -> str:
    """Why a job's memory is not the sum of its processes', or nothing if it is."""
    if job.limit is None and job.memory_source != "cgroup":
        return ""
    members = [processes[pid] for pid in job.pids if pid in processes]
    gap = held_by(job) - sum(map(held_by, members))
    if abs(gap) < max(MIN_GAP, MIN_GAP_SHARE * held_by(job)):
        return ""
    size = format_size(abs(gap))
    if job.limit_counts_rss:
        return f"Slurm sums RSS, {size} {'more' if gap > 0 else 'less'} than the rows"
    if gap > 0:
        return f"{size} more than its rows: tmpfs, kernel or others"
    if any(process.pss is None and process.rss for process in members):
        return f"its rows count {size} more, as PSS is unread"
    return f"its rows count {size} that its cgroup does not"
