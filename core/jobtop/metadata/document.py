"""A JSON or YAML file whose values can be read, and changed with every other byte left as it was."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from jobtop.metadata import yaml_text
from jobtop.metadata.files import UnreadableError
from jobtop.text import printable

Key = tuple[str, ...]
Scalar = str | int | float | bool | None

_BOM = "\ufeff"
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x19]")
_JSON = json.JSONDecoder()
_JSON_GAP = re.compile(r"[ \t\r\n,:]*")


class Span(NamedTuple):
    """Where one `key: value` stands in the text."""

    key: int
    start: int
    end: int


class Document:
    """A parsed file, told to be JSON or YAML by its name or first bracket. Raises UnreadableError."""

    def __init__(self, data: bytes, name: str) -> None:
        self._data, self._name = data, name.lower()
        self._encoding = json.detect_encoding(data).removesuffix("-sig")
        try:
            text = data.decode(self._encoding, "surrogateescape")
        except UnicodeDecodeError:
            raise UnreadableError("it is binary, not text") from None
        self._text = text.removeprefix(_BOM)
        self._bom = _BOM if text.startswith(_BOM) else ""
        if not self._text.strip():
            raise UnreadableError("it is empty")
        if _CONTROL.search(self._text):
            raise UnreadableError("it is binary, not text")
        braced = self._text.lstrip().startswith("{") and not self._name.endswith((".yaml", ".yml"))
        self._is_json = braced or self._name.endswith(".json")
        self.values = self._parse()

    def get(self, *key: str) -> Any:
        value: Any = self.values
        for name in key:
            value = value.get(name) if isinstance(value, dict) else None
        return value

    def word(self, *key: str) -> str:
        """A value as text that is short enough to show; empty if it is missing or is not a scalar."""
        value = self.get(*key)
        return str(value).strip()[:4096] if isinstance(value, str | int | float) else ""

    def spelled(self, key: Key) -> str | None:
        """A value as the file writes it; None if it is missing."""
        span = self._span(key)
        return printable(self._text[span.start : span.end][:200]) if span else None

    def edited(self, changes: Mapping[Key, Scalar]) -> bytes:
        """The file with these values. A missing key is added after the first key in `changes`."""
        if self._encode(self._text) != self._data:
            raise UnreadableError(f"it cannot be written back as the same {self._encoding}")
        document, first = self, next(iter(changes))
        for key, value in changes.items():
            document = Document(self._encode(document._with(key, value, first)), self._name)
            if document.get(*key) != value:
                raise UnreadableError(f"`{'.'.join(key)}` is written in a way that jobtop cannot change")
        return document._data

    def _parse(self) -> dict[str, Any]:
        if self._is_json:
            try:
                values = json.loads(self._text)
            except RecursionError:
                raise UnreadableError("it is nested too deeply") from None
            except ValueError as error:
                raise UnreadableError(f"it is torn, or not JSON: {error}") from None
        else:
            values = yaml_text.parse(self._text)[0]
        if not isinstance(values, dict):
            raise UnreadableError("it holds no keys and values")
        return values

    def _encode(self, text: str) -> bytes:
        return (self._bom + text).encode(self._encoding, "surrogateescape")

    def _with(self, key: Key, value: Scalar, neighbour: Key) -> str:
        text = self._text
        if span := self._span(key):
            old = text[span.start : span.end]
            gap = " " if text[span.start - 1] == ":" and not old else ""
            return text[: span.start] + gap + self._spell(value, old) + text[span.end :]
        newline = "\r\n" if "\r\n" in text else "\n"
        if not self._is_json and len(key) == 1:
            return f"{text.rstrip()}{newline}{key[0]}: {self._spell(value, '')}{newline}"
        if self._is_json and key[:-1] == neighbour[:-1] and (span := self._span(neighbour)):
            before, head = text[: span.key], text[span.key : span.start]
            indent, colon = before[len(before.rstrip()) :], head[head.rindex('"') + 1 :]
            member = f",{indent}{json.dumps(key[-1])}{colon}{json.dumps(value)}"
            return text[: span.end] + member + text[span.end :]
        return text

    def _spell(self, value: Scalar, old: str) -> str:
        return json.dumps(value) if self._is_json else yaml_text.spell(value, old)

    def _span(self, key: Key) -> Span | None:
        if not self._is_json:
            offsets = yaml_text.parse(self._text)[1].get(key)
            return Span(*offsets) if offsets else None
        span: Span | None = Span(0, self._text.index("{"), 0)
        for name in key:
            span = dict(self._json_members(span.start)).get(name) if span else None
        return span

    def _json_members(self, at: int) -> Iterator[tuple[str, Span]]:
        if self._text[at] != "{":
            return
        at = self._skip(at + 1)
        while self._text[at] != "}":
            name, after = _JSON.raw_decode(self._text, at)
            start = self._skip(after)
            end = _JSON.raw_decode(self._text, start)[1]
            yield name, Span(at, start, end)
            at = self._skip(end)

    def _skip(self, at: int) -> int:
        gap = _JSON_GAP.match(self._text, at)
        return gap.end() if gap else at
