"""Runs the screen and the commands on remote hosts."""

import contextlib
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import click

from jobtop import config
from jobtop.errors import BadInputError
from jobtop.remote import hostlist, protocol, slurm_job, transports
from jobtop.remote.cluster import Cluster, Survey
from jobtop.remote.feed import RemoteFeed, receiver
from jobtop.remote.gate import UnknownOutcomeError
from jobtop.remote.stream import Stream
from jobtop.remote.summary import Summary, summarise, totals
from jobtop.snapshot import Snapshot
from jobtop_tui.cli import launch
from jobtop_tui.cli.options import Options
from jobtop_tui.cli.output import echo

if TYPE_CHECKING:
    from jobtop_tui.ui.screens.hosts import HostsScreen


def cluster_of(options: Options, *, reconnect: bool) -> Cluster:
    """The cluster that the options describe. Nothing is started until it is entered."""
    for path in options.metadata:
        check_absolute(path)
    names = hostlist.expand(options.hosts) if options.hosts else ()
    job = running = None
    if options.slurm_job is not None:
        running = slurm_job.find(options.slurm_job)
        job, nodes = running.id, tuple(running.nodes)
        for name in names:
            if name not in nodes:
                raise BadInputError(f"{name} is not a node of Slurm job {job}")
        names = names or nodes
    if not names:
        raise BadInputError("--via and --remote-command need --host or --slurm-job")
    if options.limit is not None and options.attach is None:
        raise BadInputError("--limit is a limit for an attached tree; add --attach PID")
    command = "jobtop" if options.remote_command is None else options.remote_command
    if options.via is not None:
        transport = transports.via(options.via, command)
    else:
        transport = transports.srun(running, command) if running else transports.ssh(command)
    given = {"--slurm-job": job, "--via": options.via, "--remote-command": options.remote_command}
    transport = transport._replace(
        options=tuple(word for flag, value in given.items() if value for word in (flag, value))
    )
    start = protocol.Start(
        attach=options.attach,
        limit=options.limit,
        user=options.user,
        interval=options.interval,
        metadata=options.metadata,
        read_only=local_config(options).read_only,
        job=job and f"slurm:{job}",
    )
    # The transports have sessions of their own, so only leaving the cluster ends them.
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, lambda number, _: sys.exit(128 + number))
    return Cluster(names, transport, start, reconnect=reconnect)


@contextlib.contextmanager
def single_host(options: Options) -> Iterator[RemoteFeed]:
    """Connect to the one host that an action is for."""
    cluster = cluster_of(options, reconnect=False)
    if len(cluster.hosts) != 1:
        raise BadInputError(
            f"an action takes one host, and this is {len(cluster.hosts)}; name one with --host"
        )
    with cluster:
        [host] = cluster.hosts
        host.tried.wait()
        try:
            yield RemoteFeed(local_config(options), host, streaming=False)
        except UnknownOutcomeError as error:  # exit 2 and 3 would say that nothing was changed
            echo(f"jobtop: {error}", err=True)
            raise click.exceptions.Exit(1) from None


def check_absolute(path: str) -> None:
    """Refuse a relative path, which behind ssh would mean a file in the remote home folder."""
    if not path.startswith("/"):
        raise BadInputError(f"{path}: a path on another host must start with /")


def local_config(options: Options) -> config.Config:
    """This machine's config, without --metadata, whose paths are on the remote hosts."""
    return replace(options, metadata=()).config()


def show(options: Options) -> int:
    """Open the hosts' overview, or print each host as text where there is no terminal for it."""
    if not launch.has_terminal():
        return print_snapshots(options, None)
    cluster = cluster_of(options, reconnect=True)
    for host in cluster.hosts:
        host.want("summaries")

    def overview() -> "HostsScreen":
        from jobtop_tui.ui.screens.hosts import HostsScreen

        return HostsScreen(cluster.hosts, cluster.job, local_config(options))

    with _notifying(cluster, local_config(options).on_finding), cluster:
        return launch.run_screen(overview, replace(options, metadata=()))


@contextlib.contextmanager
def _notifying(cluster: Cluster, command: str) -> Iterator[None]:
    """Run `--on-finding` behind the screen."""
    if not command:
        yield
        return
    from jobtop.automation.notify import QUIT_SECONDS, Notifier

    notifier, lock = Notifier(command, quiet=True), threading.Lock()

    def announce(snapshot: Snapshot, _: protocol.Tick) -> None:
        with lock:  # each host calls from its own thread
            notifier.announce(snapshot)

    for host in cluster.hosts:
        host.observe(receiver(host, announce))
    yield
    notifier.finish(QUIT_SECONDS)


def survey(options: Options, take: Survey, show: Callable[[Snapshot], object]) -> int:
    """Give `show` a snapshot of each host that answers, and name the others. Returns the exit status."""
    with cluster_of(options, reconnect=False) as cluster:
        return _relay(cluster.survey(take), show)


def print_snapshots(options: Options, seconds: float | None) -> int:
    from jobtop_tui.cli.plain import print_snapshot
    from jobtop_tui.drawing.glyphs import to_ascii
    from jobtop_tui.drawing.hosts_overview import total_line
    from jobtop_tui.drawing.styled_text import text_of

    cluster, ascii = cluster_of(options, reconnect=False), options.wants_ascii
    summaries: dict[str, Summary] = {}

    def print_one(snapshot: Snapshot) -> None:
        if summaries:
            echo("")
        print_snapshot(snapshot, ascii)
        summaries[snapshot.host] = summarise(snapshot, cluster.job)

    with cluster:
        status = _relay(cluster.survey(lambda settle: settle(seconds)), print_one)
    lines = [
        text_of(total_line(total, len(cluster.hosts))).strip() for total in totals(summaries, cluster.job)
    ]
    if lines:
        echo("", *(map(to_ascii, lines) if ascii else lines))
    return status


def watch(
    options: Options, detail: protocol.Detail, count: int | None, show: Callable[[Snapshot], object]
) -> int:
    """Give `show` each snapshot as it comes. Returns the exit status."""
    cluster = cluster_of(options, reconnect=count is None)
    with cluster, contextlib.closing(Stream(cluster.hosts, detail, count)) as stream:
        return _relay(stream, show)


def _relay(items: Iterable[Snapshot | str], show: Callable[[Snapshot], object]) -> int:
    status = 0
    for item in items:
        if isinstance(item, Snapshot):
            show(item)
        else:
            echo(f"jobtop: {item}", err=True)
            status = 1
    return status
