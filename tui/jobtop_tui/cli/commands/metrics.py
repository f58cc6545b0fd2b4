"""`jobtop metrics`"""

import os
import re
import signal
import sys
import time
from typing import TYPE_CHECKING

import click

from jobtop.errors import BadInputError
from jobtop_tui.cli.options import VIEWING, Options, shared
from jobtop_tui.cli.output import check_replaceable, echo, write
from jobtop_tui.cli.param_types import PATH, SECONDS, Parsed

if TYPE_CHECKING:
    from prometheus_client import CollectorRegistry

    from jobtop.sample.tick import Sample
    from jobtop.snapshot import Snapshot


def _parse_address(text: str) -> tuple[str, int]:
    match = re.fullmatch(r"\s*(?:(?:\[([\w:.%]+)\]|([\w.-]*)):)?([0-9]{1,5})\s*", text, re.ASCII)
    if not match or int(match[3]) > 65535:
        raise BadInputError(f"{text!r} is not [ADDR:]PORT; write it like 9784, 0.0.0.0:9784 or [::]:9784")
    return match[1] or match[2] or "127.0.0.1", int(match[3])


@click.command("metrics")
@click.option(
    "--listen",
    type=Parsed("[addr:]port", _parse_address),
    help="Serve them over HTTP, on loopback unless an address is given.",
)
@click.option("--textfile", type=PATH, metavar="FILE", help="Keep this file up to date, for node_exporter.")
@click.option("--seconds", type=SECONDS, help="Sample for this long, and then end.")
@shared(*VIEWING)
@click.pass_obj
def command(
    options: Options, listen: tuple[str, int] | None, textfile: str | None, seconds: float | None
) -> None:
    """Prometheus metrics: with neither --listen nor --textfile, once to standard output."""
    from prometheus_client import CollectorRegistry, generate_latest

    from jobtop.metrics import Metrics

    with options.feed() as feed:
        if listen is None and textfile is None:
            registry = CollectorRegistry()
            registry.register(Metrics(feed.settled(seconds)))
            write(generate_latest(registry))
            return
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # the ordinary way to stop a service
        end = None if seconds is None else time.monotonic() + seconds
        registry, metrics = CollectorRegistry(), Metrics(feed.settled(0))
        registry.register(metrics)
        if textfile is not None:
            _write(textfile, registry)
        if listen:
            _serve(*listen, registry)
        last_error = ""

        def publish(_: "Sample", snapshot: "Snapshot") -> None:
            nonlocal last_error
            metrics.snapshot = snapshot
            if textfile is not None:
                last_error = _rewrite(textfile, registry, last_error)
            if end and time.monotonic() >= end:
                feed.stop()

        feed.subscribe(publish)
        feed.run()


def _write(file: str, registry: "CollectorRegistry") -> None:
    from prometheus_client import write_to_textfile

    if os.path.exists(file) and not os.path.isfile(file):  # the rename would replace a device
        raise BadInputError(f"--textfile {file}: not a regular file; name one that ends in .prom")
    check_replaceable("--textfile", file, "jobtop's metrics", rb"# HELP jobtop_")
    try:
        write_to_textfile(file, registry)
    except OSError as error:
        raise BadInputError(f"--textfile {file}: {error.strerror}") from None


def _rewrite(file: str, registry: "CollectorRegistry", last_error: str) -> str:
    """Update the file, and return any error, which it prints once. A full disk must not end the service."""
    try:
        _write(file, registry)
    except BadInputError as error:
        if str(error) != last_error:
            echo(f"jobtop: {error}", err=True)
        return str(error)
    return ""


def _serve(address: str, port: int, registry: "CollectorRegistry") -> None:
    from prometheus_client import start_http_server

    shown = f"[{address}]" if ":" in address else address
    try:
        server, _ = start_http_server(port, address, registry)
    except (OSError, UnicodeError) as error:
        raise BadInputError(f"--listen {shown}:{port}: {getattr(error, 'strerror', error)}") from None
    echo(f"Serving http://{shown}:{server.server_port}/metrics", err=True)
