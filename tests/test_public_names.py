"""Checks the names that scripts use: commands, flags, JSON fields, config keys, metrics and the Python API.

`python -m tests.test_public_names` adds new names to the list. Remove a released name by hand, and only with
an upgrade step in the changelog.
"""

import inspect
from pathlib import Path

import click
from msgspec import Struct
from msgspec import inspect as types
from msgspec.structs import replace

import jobtop
from jobtop.actions.table import ACTIONS
from jobtop.config import SiteSettings
from jobtop.metrics import Metrics
from jobtop.postmortem.report import Report
from jobtop.snapshot import Forecast, Limit
from jobtop_tui import cli
from tests.core.test_metrics import BUSY

KEPT = Path(__file__).with_name("public_names.txt")


def command_line():
    context = click.Context(cli.jobtop)
    yield from flags("jobtop", cli.jobtop)
    for name in cli.jobtop.list_commands(context):
        yield from flags(f"jobtop {name}", cli.jobtop.get_command(context, name))


def flags(path, command):
    options = [param for param in command.params if isinstance(param, click.Option)]
    return (
        f"{path} {flag}{'' if option.is_flag else ' VALUE'}" for option in options for flag in option.opts
    )


def fields(path, kind):
    if isinstance(kind, types.Metadata):
        yield from fields(path, kind.type)
    elif isinstance(kind, types.StructType):
        for field in kind.fields:
            yield f"{path}.{field.encode_name}"
            yield from fields(f"{path}.{field.encode_name}", field.type)
    elif isinstance(kind, types.UnionType):
        yield from (line for member in kind.types for line in fields(path, member))
    elif isinstance(kind, types.CollectionType):
        yield from fields(f"{path}[]", kind.item_type)
    elif isinstance(kind, types.LiteralType):
        yield from (f"{path} = {value}" for value in kind.values)


def metrics():
    files = Limit("files", "files:31877", 900, 1024, Forecast(90, 60, None), job="slurm:7")
    jobs = tuple(replace(job, end_time=BUSY.time + 600) for job in BUSY.jobs)
    for family in Metrics(replace(BUSY, limits=(*BUSY.limits, files), jobs=jobs)).collect():
        yield f"metric {family.name}"
        yield from (f"metric {family.name}{{{label}}}" for label in family.samples[0].labels)


def python():
    for name in jobtop.__all__:
        kind = getattr(jobtop, name)
        if issubclass(kind, Struct):  # users read its fields by name, so their order is free
            yield f"jobtop.{name}"
            yield from (f"jobtop.{name}.{field}" for field in kind.__struct_fields__)
        else:
            yield from parameters(f"jobtop.{name}", kind)
        for member, value in vars(kind).items():
            if not member.startswith("_") and isinstance(value, property):
                yield f"jobtop.{name}.{member}"
            elif not member.startswith("_") and inspect.isfunction(value):
                yield from parameters(f"jobtop.{name}.{member}", value)


def parameters(path, function):
    yield path
    for index, parameter in enumerate(inspect.signature(function).parameters.values()):
        if parameter.name != "self":
            yield f"{path}({'*' if parameter.kind == parameter.KEYWORD_ONLY else index}: {parameter.name})"


def public_names():
    structs = {"snapshot": jobtop.Snapshot, "report": Report, "config": SiteSettings}
    for action, steps in ACTIONS.items():
        structs |= zip(
            (f"audit {action} {step}" for step in ("request", "plan", "outcome")), steps, strict=True
        )
    stored = (line for path, struct in structs.items() for line in fields(path, types.type_info(struct)))
    return {*command_line(), *stored, *metrics(), *python()}


def kept_names():
    return set(KEPT.read_text().splitlines())


def test_no_public_name_is_lost():
    assert sorted(kept_names() - public_names()) == []


def test_no_name_becomes_public_by_accident():
    assert sorted(public_names() - kept_names()) == []


if __name__ == "__main__":
    KEPT.write_text("".join(f"{name}\n" for name in sorted(kept_names() | public_names())))
