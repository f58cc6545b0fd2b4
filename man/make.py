"""Prints the man page, made from the commands' help: python man/make.py > man/jobtop.1"""

import inspect
import re
from collections.abc import Iterable, Iterator
from importlib.metadata import version

import click

from jobtop_tui.cli import jobtop

EXIT_STATUSES = {
    "0": "Done, or nothing is wrong.",
    "1": "It ran, and something is still wrong: a finding, a stale file, a survivor, a pending collection "
    "or a host out of reach.",
    "2": "Bad usage or input, something that could not be read, or output that could not be written.",
    "3": "Refused, with nothing changed: read-only, no permission, unsafe or not confirmed.",
    "126": "`jobtop run` could not execute the command.",
    "127": "`jobtop run` did not find the command.",
    "128+N": "Ended by signal N; 141 if the reader of its output has gone.",
}
ENVIRONMENT = {
    "JOBTOP_READ_ONLY": "Set it to 1 to refuse every action, like `--read-only`.",
    "XDG_CONFIG_HOME": "Takes the place of ~/.config in the paths below.",
    "XDG_STATE_HOME": "Takes the place of ~/.local/state in the paths below.",
}
FILES = {
    "/etc/jobtop/config.toml": "The site's settings.",
    "~/.config/jobtop/config.toml": "Your own settings. `jobtop config` prints every key.",
    "~/.local/state/jobtop/audit.jsonl": "The audit log: a line of JSON for each action and each refusal.",
}
# Unescaped, roff may typeset these as other characters, which cannot be pasted into a shell.
ESCAPES = str.maketrans({"\\": r"\e", "-": r"\-", "'": r"\(aq", '"': r"\(dq", "~": r"\(ti", "^": r"\(ha"})


def roff(text: str) -> str:
    """Text as one line of roff, with what is in backticks in bold."""
    line = re.sub(r"`([^`]+)`", r"\\fB\1\\fR", " ".join(text.split()).translate(ESCAPES))
    return rf"\&{line}" if line.startswith(".") else line


def definitions(entries: Iterable[tuple[str, str]]) -> Iterator[str]:
    for term, meaning in entries:
        yield from (".TP", roff(f"`{term}`"), roff(meaning))


def usage(context: click.Context) -> str:
    return " ".join(context.command.collect_usage_pieces(context))


def description(context: click.Context) -> Iterator[str]:
    for paragraph in inspect.cleandoc(context.command.help or "").split("\n\n"):
        yield from (".PP", roff(paragraph))


def options(context: click.Context) -> list[tuple[str, str]]:
    params = context.command.get_params(context)
    records = (param.get_help_record(context) for param in params if isinstance(param, click.Option))
    return [record for record in records if record]


def subcommand(name: str, parent: click.Context) -> Iterator[str]:
    """A subcommand's section. Options that it shares with `jobtop` itself are only named."""
    context = click.Context(jobtop.get_command(parent, name), parent, info_name=name)
    yield f".SS {roff(f'jobtop {name} {usage(context)}')}"
    yield from description(context)
    shared = [option for option in options(context) if option in options(parent)]
    yield from definitions(option for option in options(context) if option not in shared)
    flags = (re.search(r"--[\w-]+", term)[0] for term, _ in shared)
    yield from (".PP", roff(f"Shared options: {', '.join(f'`{flag}`' for flag in flags)}."))


def page() -> Iterator[str]:
    context = click.Context(jobtop, info_name="jobtop", **jobtop.context_settings)
    yield r".\" Generated from the commands' help: python man/make.py > man/jobtop.1"
    yield f'.TH JOBTOP 1 "" "jobtop {version("jobtop")}" "User Commands"'
    yield from (".nh", ".ds AD l", ".ad l")  # no hyphen or padding inside an option
    yield from (".SH NAME", roff("jobtop - monitor ML and HPC jobs"))
    yield from (".SH SYNOPSIS", roff(f"`jobtop` {usage(context)}"))
    yield from (".SH DESCRIPTION", *description(context))
    yield from (
        ".SH OPTIONS",
        roff("Each command below lists those that it takes, before or after its name."),
    )
    yield from definitions(options(context))
    yield ".SH COMMANDS"
    for name in jobtop.list_commands(context):
        yield from subcommand(name, context)
    yield from (".SH EXIT STATUS", *definitions(EXIT_STATUSES.items()))
    yield from (".PP", roff("Once its job has started, `jobtop run` exits with the job's status."))
    yield from (".SH ENVIRONMENT", *definitions(ENVIRONMENT.items()))
    yield from (".SH FILES", *definitions(FILES.items()))
    yield from (".SH SEE ALSO", roff("`top`(1), `proc`(5), and the manual in the source's docs folder."))


if __name__ == "__main__":
    print(*page(), sep="\n")
