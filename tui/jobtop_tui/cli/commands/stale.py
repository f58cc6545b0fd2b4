"""`jobtop stale`."""

import os
from collections import Counter
from collections.abc import Iterator

import click

from jobtop.background import within
from jobtop.errors import BadInputError
from jobtop.metadata import files
from jobtop.metadata.context import ScanContext
from jobtop.metadata.scan import Scanner, most_urgent_first, unread_folder
from jobtop.metadata.walk import Folder
from jobtop.sample.tick import MetadataFile
from jobtop.text import counted
from jobtop_tui.cli.options import Options, shared
from jobtop_tui.cli.output import echo, echo_json, not_read
from jobtop_tui.cli.param_types import PATH

LINK_TIMEOUT = 1  # seconds; a link may lead to a hung mount


@click.command("stale")
@click.argument("paths", type=PATH, metavar="[PATH]...", nargs=-1)
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@shared("metadata")
@click.pass_obj
def command(options: Options, paths: tuple[str, ...], as_json: bool) -> int:
    """List the job metadata files under PATH, each with its verdict.

    With no PATH it looks in the watched folders. It exits 1 if a file is stale or blocked, and
    otherwise 2 if it could not read them all.
    """
    config = options.config().metadata
    roots = [files.locate(path) for path in paths or map(os.path.expanduser, config.paths)]
    if not roots:
        raise BadInputError("name a folder to look in: jobtop stale PATH")
    scanner = Scanner(config)
    folders = [folder for root in roots for folder in scanner.folders(root)]
    candidates = dict.fromkeys(path for folder in folders for path in folder.files)
    closed = {f.path: unread_folder(f.path, files.cause(f.error)) for f in folders if f.error}
    found = most_urgent_first([*scanner.judge(candidates, ScanContext(config)), *closed.values()])
    if as_json:
        fields = ("path", "format", "verdict", "evidence")
        echo_json({"files": [{field: getattr(file, field) for field in fields} for file in found]})
    else:
        echo(*_listing(found))
    echo(*_omissions(folders, roots), err=True)
    if any(file.verdict in ("stale", "blocked") for file in found):
        return 1
    for file in found:
        if file.verdict == "unreadable" and file.path in roots:
            raise BadInputError(f"{file.path}: {file.evidence[0]}")
    if unread := not_read(found):
        raise BadInputError(unread)
    return 0


def _listing(found: tuple[MetadataFile, ...]) -> Iterator[str]:
    width = max((len(file.format) for file in found), default=0)
    for file in found:
        yield f"{file.verdict:<10}  {file.format:<{width}}  {file.path}"
        if file.verdict != "finished":
            yield from (f"{'':<12}{line}" for line in file.evidence)
    counts = Counter(file.verdict for file in found)
    each = ", ".join(f"{count:,} {verdict}" for verdict, count in counts.items())
    yield f"{counted(len(found), 'metadata file')}: {each}" if found else "No metadata files found."
    if counts["stale"]:
        yield "To see what a reset would change: jobtop reset FILE"


def _omissions(folders: list[Folder], roots: list[str]) -> Iterator[str]:
    if link := within(LINK_TIMEOUT, lambda: next(_links_out(folders, roots), None)):
        yield f"jobtop: followed no link to a folder, such as {link}; name one to have it searched"


def _links_out(folders: list[Folder], roots: list[str]) -> Iterator[str]:
    """The links to folders outside the roots. `mlruns` is often a link to a larger disk."""
    for link in (link for folder in folders for link in folder.links):
        if os.path.isdir(link) and not any(files.is_inside(os.path.realpath(link), root) for root in roots):
            yield link
