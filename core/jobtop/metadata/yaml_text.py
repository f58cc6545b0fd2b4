"""Reads YAML from the parser's events, which say where each value stands and let no alias expand."""

import json
import re
from typing import Any

import yaml

from jobtop.metadata.files import UnreadableError

MAX_DEPTH = 100

_Loader = yaml.CSafeLoader if yaml.__with_libyaml__ else yaml.SafeLoader
_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}
_INTEGER = re.compile(r"-?(0|[1-9][0-9]{0,18})")
_PLAIN = re.compile(r"[A-Za-z][\w-]*")


class _Mapping:
    """A mapping that is still being read. A sequence is read the same way, and thrown away."""

    def __init__(self, path: tuple[str, ...] | None) -> None:
        self.path = path  # None inside a sequence
        self.values: dict[str, Any] = {}
        self.key: Any = None  # the event of the key that awaits its value


def parse(text: str) -> tuple[Any, dict[tuple[str, ...], tuple[int, int, int]]]:
    """The values, and for each scalar the offsets of its key, its start and its end."""
    try:
        # One character for each undecoded byte, so that offsets hold.
        return _build(text.encode(errors="replace").decode())
    except yaml.MarkedYAMLError as error:
        line = f" at line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise UnreadableError(f"it is torn, or not YAML: {error.problem}{line}") from None
    except yaml.YAMLError:
        raise UnreadableError("it is binary, not text") from None


def spell(value: object, old: str) -> str:
    """A value in the quotes of the one that it replaces."""
    if isinstance(value, str) and _PLAIN.fullmatch(value) and not old.startswith('"'):
        bare = not old.startswith("'") and yaml.safe_load(value) == value
        return value if bare else f"'{value}'"
    return json.dumps(value, ensure_ascii=False)


def _build(text: str) -> tuple[Any, dict[tuple[str, ...], tuple[int, int, int]]]:
    root, spans = None, {}
    anchors: dict[str, Any] = {}
    stack: list[_Mapping] = []
    for event in yaml.parse(text, _Loader):
        if isinstance(event, yaml.CollectionEndEvent):
            stack.pop()
        elif isinstance(event, yaml.NodeEvent):
            parent = stack[-1] if stack else None
            path = _path_of(parent)
            value = _value_of(event, path, stack, anchors)
            if parent is None:
                if root is not None:
                    raise UnreadableError("it holds more than one YAML document")
                root = value
            elif parent.key is None:
                parent.key = event
            else:
                if path:
                    parent.values[path[-1]] = value
                    spans[path] = _offsets(parent.key, event)
                parent.key = None
    return root, spans


def _path_of(parent: _Mapping | None) -> tuple[str, ...] | None:
    if parent is None:
        return ()
    named = parent.path is not None and isinstance(parent.key, yaml.ScalarEvent)
    return (*(parent.path or ()), parent.key.value) if named else None


def _value_of(
    event: Any, path: tuple[str, ...] | None, stack: list[_Mapping], anchors: dict[str, Any]
) -> Any:
    value: Any
    if isinstance(event, yaml.ScalarEvent):
        value = event.value if event.style else _typed(event.value)
    elif isinstance(event, yaml.AliasEvent):
        if event.anchor not in anchors:
            raise UnreadableError("it is torn, or not YAML: an alias has no anchor")
        return anchors[event.anchor]
    else:
        if len(stack) == MAX_DEPTH:
            raise UnreadableError("it is nested too deeply")
        is_mapping = isinstance(event, yaml.MappingStartEvent)
        stack.append(_Mapping(path if is_mapping else None))
        value = stack[-1].values if is_mapping else []
    if event.anchor:
        anchors[event.anchor] = value
    return value


def _typed(plain: str) -> Any:
    return int(plain) if _INTEGER.fullmatch(plain) else _WORDS.get(plain.lower(), plain)


def _offsets(key: Any, value: Any) -> tuple[int, int, int]:
    return key.start_mark.index, value.start_mark.index, value.end_mark.index
