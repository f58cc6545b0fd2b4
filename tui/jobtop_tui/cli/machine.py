"""Chooses the machines that a command works on. `kill`, `gc` and `reset` take exactly one."""

import contextlib

import click

from jobtop.feed import MachineFeed
from jobtop_tui.cli.options import Options


def machine_feed(options: Options) -> MachineFeed:
    """The feed of the machine that the options select. It stays open until the command ends."""
    context = click.get_current_context()
    if not options.is_remote:
        return context.with_resource(contextlib.closing(options.feed()))  # entering it would start sampling
    from jobtop_tui.cli.remote import single_host

    return context.with_resource(single_host(options))


def machine_feeds(options: Options) -> tuple[list[MachineFeed], str | None]:
    """The feeds of all the machines that the options select, and the id of the job of --slurm-job."""
    if not options.is_remote:
        return [machine_feed(options)], None
    from jobtop.remote.feed import RemoteFeed
    from jobtop_tui.cli.remote import cluster_of, local_config

    cluster = click.get_current_context().with_resource(cluster_of(options, reconnect=False))
    for host in cluster.hosts:
        host.tried.wait()
    config = local_config(options)
    return [RemoteFeed(config, host, streaming=False) for host in cluster.hosts], cluster.job
