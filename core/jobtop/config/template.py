"""Writes the settings in force as a commented TOML file that reads back to the same settings."""

import json
from collections.abc import Iterator
from typing import Annotated, get_args, get_origin, get_type_hints

from jobtop.config import Config, Settings
from jobtop.config.values import Duration, Section, Size
from jobtop.units import format_duration, format_size, parse_duration, parse_size


def as_toml(config: Config) -> list[str]:
    return list(_table(config, Settings, ""))


def _table(section: Section, kind: type[Section], prefix: str) -> Iterator[str]:
    hints = get_type_hints(kind, include_extras=True)
    below = []
    for key in kind.__struct_fields__:
        value, hint = getattr(section, key), hints[key]
        metas = get_args(hint)[1:] if get_origin(hint) is Annotated else ()
        comments = [f"# {meta.description}" for meta in metas if meta.description]
        if isinstance(value, Section):
            below += ["", f"[{prefix}{key}]", *_table(value, type(value), f"{prefix}{key}.")]
        elif value and isinstance(value, tuple) and isinstance(value[0], Section):
            for entry in value:
                below += ["", *comments, f"[[{prefix}{key}]]", *_table(entry, type(entry), f"{prefix}{key}.")]
        elif value == ():  # left as a comment, so that `[[tables]]` can be added under that name
            yield from (*comments, f"# {key} = []")
        elif value is not None:
            yield from (*comments, f"{key} = {_value(value)}")
    yield from below


def _value(value: object) -> str:
    if (isinstance(value, Size) and parse_size(text := format_size(value)) == value) or (
        isinstance(value, Duration) and parse_duration(text := format_duration(value)) == value
    ):
        value = text
    text = json.dumps(value, ensure_ascii=False)
    # Escaped, so that the file says the same in any locale.
    return "".join(c if c <= "~" else f"\\U{ord(c):08x}" for c in text)
