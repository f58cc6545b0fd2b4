"""`jobtop report`"""

import contextlib
import functools
import shutil
from typing import TYPE_CHECKING

import click
from msgspec.structs import replace

from jobtop.errors import BadInputError
from jobtop.text import counted
from jobtop_tui.cli.options import Options, find_job, shared
from jobtop_tui.cli.output import check_replaceable, echo, echo_json
from jobtop_tui.cli.param_types import PATH

if TYPE_CHECKING:
    from jobtop.config import Config
    from jobtop.postmortem.report import PostMortem, Report
    from jobtop.recording.reader import Recording

MAX_WIDTH = 120
LISTED_PARTS = 5


@click.command("report")
@click.argument("file", type=PATH)
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@click.option(
    "--html", type=PATH, metavar="OUT", help="Also write one self-contained page. With -, print only that."
)
@click.option(
    "--part",
    type=click.IntRange(1),
    metavar="N",
    help="Which part of a continued recording.  [default: the last, or the one that died before it]",
)
@click.option(
    "--job", metavar="JOB", help="One job of a node's recording: an id such as slurm:48213, or a name."
)
@shared()
@click.pass_obj
def command(
    options: Options, file: str, as_json: bool, html: str | None, part: int | None, job: str | None
) -> None:
    """Explain from a recording how a job ended, with the evidence."""
    from jobtop.recording.format import DamagedError
    from jobtop.recording.reader import Recording
    from jobtop_tui.report.progress import progress
    from jobtop_tui.report.text import report_lines

    if html == "-" and as_json:
        raise BadInputError("--html - and --json would both print to standard output; give --html a file")
    config = options.config()
    with contextlib.closing(Recording(file)) as recording:
        with progress("Checking") as show:
            recording.check(show)
        try:
            post_mortem, report = _examine(recording, part, job, config)
        except DamagedError:
            recording.repair()
            post_mortem, report = _examine(recording, part, job, config)
    if html is not None:
        from jobtop_tui.report.page import page

        _write(html, page(post_mortem, report))
    if as_json:
        echo_json(report)
    elif html != "-":
        width = min(shutil.get_terminal_size((100, 24)).columns, MAX_WIDTH)
        echo(*report_lines(post_mortem, report, width, options.wants_ascii))
    if recording.damage:
        raise BadInputError(recording.damage)


def _examine(
    recording: "Recording", number: int | None, job: str | None, config: "Config"
) -> tuple["PostMortem", "Report"]:
    from jobtop.postmortem.load import MIN_EFFORT, examine
    from jobtop.postmortem.one_job import examine_job
    from jobtop.postmortem.restarts import part_to_explain
    from jobtop.postmortem.wording import moment
    from jobtop_tui.report.progress import progress

    parts = recording.parts()
    if not parts:
        raise BadInputError(f"{recording.path} holds no samples")
    if number and number > len(parts):
        raise BadInputError(
            f"{recording.path} has {counted(len(parts), 'part')}, so there is no part {number}"
        )
    if job is not None:
        among = [parts[number - 1]] if number else parts
        post_mortem = examine_job(recording, among, config, lambda snapshot: find_job(snapshot, job))
        return post_mortem, post_mortem.report()
    glance = functools.cache(lambda part: examine(recording, part, config, MIN_EFFORT))
    part = parts[number - 1] if number else part_to_explain(parts, glance)
    with progress("Analysing") as show:
        post_mortem = examine(recording, part, config, progress=show)
    report = post_mortem.report()
    if not number and part is not parts[-1]:
        restart = moment(glance(parts[-1]).tracker.first.time)
        again = f"It was started again at {restart}; --part {len(parts)} explains that run."
        report = replace(report, verdict=(*report.verdict, again), summary=f"{report.summary} {again}")
    others = [(number, other) for number, other in enumerate(parts, 1) if other is not part][-LISTED_PARTS:]
    if lines := tuple(
        f"--part {number}: {_part_summary(glance(other).report())}" for number, other in others
    ):
        report = replace(report, evidence=report.evidence | {"Other parts": lines})
    return post_mortem, report


def _part_summary(report: "Report") -> str:
    from jobtop.postmortem.wording import moment

    return f"from {moment(report.start_time)}. {report.verdict[0]}"


def _write(path: str, html: str) -> None:
    if path != "-":
        check_replaceable("--html", path, "a page of jobtop's", rb"<!doctype html>.*<title>jobtop report")
    try:
        with click.open_file(path, "wb") as out:
            out.write(html.encode())
    except OSError as error:
        raise BadInputError(f"--html {path}: {error.strerror}") from None
