"""`jobtop usage`: what each job and user uses, against what it was given."""

from typing import TYPE_CHECKING

import click

from jobtop.errors import BadInputError
from jobtop_tui.cli.options import REMOTE, Options, shared
from jobtop_tui.cli.output import echo, echo_json
from jobtop_tui.cli.param_types import SECONDS

if TYPE_CHECKING:
    from jobtop.usage import NodeUsage


@click.command("usage")
@click.option("--job", metavar="JOB", help="Only this job, or the tasks of this array: an id or a name.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@click.option("--seconds", type=SECONDS, default=3.0, help="Sample GPUs for this long.  [default: 3]")
@shared("user", *REMOTE)
@click.pass_obj
def command(options: Options, job: str | None, as_json: bool, seconds: float) -> int:
    """Show what each job and user uses of the CPUs, memory and GPUs it was given, the most waste first."""
    from jobtop.usage import by_user

    nodes, status = (
        _ask_hosts(options, job, seconds) if options.is_remote else ([_here(options, job, seconds)], 0)
    )
    jobs = sorted(
        (each for node in nodes for each in node.jobs), key=lambda each: (-each.waste, -each.memory)
    )
    if job is not None and not (jobs or status):
        missing = nodes[0].missing if len(nodes) == 1 else f"no job {job!r} is on any of these hosts"
        raise BadInputError(missing or f"job {job!r} has ended")
    gpu_seconds = round(max((node.gpu_seconds for node in nodes), default=0), 1)
    if as_json:
        echo_json({"jobs": jobs, "users": by_user(jobs), "gpu_seconds": gpu_seconds})
    elif nodes:
        from jobtop_tui.drawing.usage import usage_lines

        echo(*usage_lines(jobs, gpu_seconds, with_host=options.is_remote, every_job=job is not None))
    return status


def _here(options: Options, job: str | None, seconds: float) -> "NodeUsage":
    from jobtop.usage.measure import measure

    with options.feed(backfill=False) as feed:
        return measure(feed, job, seconds)


def _ask_hosts(options: Options, job: str | None, seconds: float) -> tuple[list["NodeUsage"], int]:
    """The answers of the hosts that gave one, and the exit status."""
    from msgspec.structs import replace

    from jobtop.remote.host import TIMEOUT_SECONDS, Host
    from jobtop.remote.rpc import MeasureUsage
    from jobtop.usage import NodeUsage
    from jobtop_tui.cli.remote import cluster_of

    def ask(host: Host) -> NodeUsage:
        node = host.ask(MeasureUsage(job or cluster.job, seconds), NodeUsage, 2 * (seconds + TIMEOUT_SECONDS))
        return replace(node, jobs=tuple(replace(each, host=host.name) for each in node.jobs))

    with cluster_of(options, reconnect=False) as cluster:
        answers = list(cluster.ask_each(ask))
    errors = [f"jobtop: {answer}" for answer in answers if isinstance(answer, str)]
    echo(*errors, err=True)
    return [answer for answer in answers if isinstance(answer, NodeUsage)], int(bool(errors))
