"""Chooses the machine on which `kill`, `gc` and `reset` act: this one, or exactly one other."""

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
