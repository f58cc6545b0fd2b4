"""Another host, as the place where a command acts."""

import contextlib
from collections.abc import Iterator, Mapping

import click

from jobtop.errors import BadInputError
from jobtop.remote import rpc
from jobtop.remote.feed import as_seen
from jobtop.remote.gate import RemoteGate, UnknownOutcomeError
from jobtop.remote.host import Host
from jobtop.sample import MetadataFile, ProcessId
from jobtop.snapshot import Snapshot
from jobtop_tui.cli.options import Options
from jobtop_tui.cli.output import echo
from jobtop_tui.cli.param_types import GivenPid
from jobtop_tui.cli.remote import check_whole, cluster_of, own_config


class Elsewhere:
    def __init__(self, options: Options, host: Host) -> None:
        self._host = host
        self.gate = RemoteGate(own_config(options), host)
        self.where, self.jobtop = f" on {host.name}", host.jobtop

    def find(self, pid: GivenPid) -> ProcessId:
        return self._host.ask(rpc.Find(*pid), ProcessId)

    def file(self, path: str) -> str:
        check_whole(path)
        return path

    def snapshot(self) -> Snapshot:
        return as_seen(self._host.ask(rpc.Settled(None), Snapshot), self._host)

    def caller(self) -> str:
        return self._host.ask(rpc.Caller(), str)

    def metadata_near(self, processes: tuple[ProcessId, ...]) -> Mapping[str, tuple[MetadataFile, ...]]:
        return self._host.ask(rpc.MetadataNear(processes), dict[str, tuple[MetadataFile, ...]])


@contextlib.contextmanager
def elsewhere(options: Options) -> Iterator[Elsewhere]:
    cluster = cluster_of(options, reconnect=False)
    if len(cluster.hosts) != 1:
        raise BadInputError(
            f"an action takes one host, and this is {len(cluster.hosts)}; name one with --host"
        )
    with cluster:
        [host] = cluster.hosts
        host.tried.wait()
        try:
            yield Elsewhere(options, host)
        except UnknownOutcomeError as error:  # exit 2 and 3 would say that nothing was changed
            echo(f"jobtop: {error}", err=True)
            raise click.exceptions.Exit(1) from None
