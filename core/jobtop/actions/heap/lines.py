"""Finds the statements in a job's own source that add to a name or skip a line. Only line numbers leave."""

import ast
import contextlib
import os
import stat
import time
import warnings
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple

from jobtop.actions.heap.growth import Name
from jobtop.background import within
from jobtop.sample.process import ProcessId
from jobtop.units import KIB

MAX_FILE = 512 * KIB
READ_SECONDS = 1.0
PARSE_SECONDS = 0.5

_LOOPS = ast.For | ast.AsyncFor | ast.While
_ADDS = {"append", "appendleft", "extend", "add", "put", "put_nowait", "update", "insert", "setdefault"}
_ADDS |= {"write", "writelines", "push", "submit"}
_ADDS_TO_ARGUMENT = {"heappush", "insort", "setattr"}
# Collections inside libraries, and the calls that add to them.
_LIBRARY_CALLS = {
    "figs": {"figure", "subplots", "subplot_mosaic"},
    "handlers": {"addHandler"},
    "loggerDict": {"getLogger"},
    "atexit": {"register"},
    "_scheduled": {"call_later", "call_at", "create_task", "ensure_future"},
    "_work_queue": {"submit", "map"},
    "_forward_hooks": {"register_forward_hook"},
    "_forward_pre_hooks": {"register_forward_pre_hook"},
    "_backward_hooks": {"register_hook", "register_backward_hook", "register_full_backward_hook"},
}


class Place(NamedTuple):
    file: str
    line: int

    def __str__(self) -> str:
        return f"{os.path.basename(self.file)}:{self.line}"


class _Statement(NamedTuple):
    node: ast.AST
    place: Place
    scopes: tuple[str, ...]  # the classes and functions around it
    repeats: bool  # it is in a loop or a function
    in_loop: bool


class Source:
    """The job's own source files, as the job sees them."""

    def __init__(self, process: ProcessId, files: tuple[str, ...]) -> None:
        self._process, self._files = process, files

    def additions(self, name: Name, site: tuple[str, int] | None) -> list[Place]:
        """The likeliest places where this name grows."""
        if name.kind == "unnamed":
            return []
        words = [label.lstrip(".") for label in name.path if label.lstrip(".").isidentifier()]
        for word in reversed(words):
            calls = _LIBRARY_CALLS.get(word, set())
            if places := self._best(name, word, lambda node, w=word: _adds_to(node, w)):  # type: ignore[misc]
                return places
            for call in calls:
                places += self._best(name, call, lambda node, c=call: _called(node) == c)  # type: ignore[misc]
            if places:
                return places
        if site and self._texts.get(site[0]):
            return [Place(*site)]
        if len(words) > 1 and not name.library:  # such as `log.info`, for a stream of one of its handlers
            return self._best(name, words[0], lambda node: _is_call_on(node, words[0]))
        return []

    def cycles(self, cls: str, file: str) -> list[Place]:
        """The places where a class's objects come to refer to themselves, or else where it is defined."""
        statements = [each for each in self._statements(cls) if each.place.file == file]
        inside = [each.place for each in statements if cls in each.scopes and _keeps_self(each.node)]
        defined = [
            each.place for each in statements if isinstance(each.node, ast.ClassDef) and each.node.name == cls
        ]
        return inside if len(inside) == 1 else defined

    def skips(self, file: str, line: int) -> list[int]:
        """The lines of the `continue` statements by which a turn of a loop can leave out this line."""
        loops = [
            each.node
            for each in self._statements("continue")
            if each.place.file == file and isinstance(each.node, _LOOPS)
        ]
        around = [loop for loop in loops if loop.lineno < line <= (loop.end_lineno or 0)]
        return sorted({at for loop in around for node in loop.body for at in _continues(node) if at < line})

    def _best(self, name: Name, word: str, matches: Callable[[ast.AST], bool]) -> list[Place]:
        found = [each for each in self._statements(word) if each.repeats and matches(each.node)]
        preferences: list[Callable[[_Statement], bool]] = [
            lambda each: each.place.file == name.file and name.scope in each.scopes and word == name.path[0],
            lambda each: "__init__" not in each.scopes,
            lambda each: each.place.file == name.file,
            lambda each: each.in_loop,
        ]
        for preferred in preferences:
            found = list(filter(preferred, found)) or found
        return sorted({each.place for each in found})

    def _statements(self, word: str) -> Iterator[_Statement]:
        deadline = time.monotonic() + PARSE_SECONDS
        for file, text in self._texts.items():
            if word.encode() in text and time.monotonic() < deadline:
                with (
                    warnings.catch_warnings(),
                    contextlib.suppress(SyntaxError, ValueError, RecursionError, MemoryError),
                ):
                    warnings.simplefilter("ignore")
                    yield from list(_walk(ast.parse(text), file, (), False, False))

    @cached_property
    def _texts(self) -> dict[str, bytes]:
        texts: dict[str, bytes] = {}
        within(READ_SECONDS, lambda: texts.update((file, self._read(file)) for file in self._files))
        return dict(texts)

    def _read(self, file: str) -> bytes:
        path = f"/proc/{self._process.pid}/{'root' if file.startswith('/') else 'cwd'}/{file}"
        try:
            found = os.stat(path)
            # The lines of a file that was edited since the job began are no longer those that it runs.
            if not stat.S_ISREG(found.st_mode) or found.st_mtime > self._process.start_time + 2:
                return b""
            with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as source:
                return source.read(MAX_FILE) or b""
        except (OSError, ValueError):
            return b""


def _walk(
    node: ast.AST, file: str, scopes: tuple[str, ...], repeats: bool, in_loop: bool
) -> Iterator[_Statement]:
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
        if node.decorator_list:
            yield _Statement(node, Place(file, node.decorator_list[0].lineno), scopes, True, False)
        scopes, repeats, in_loop = (*scopes, node.name), True, False
    elif isinstance(node, ast.stmt | ast.Call):
        yield _Statement(node, Place(file, node.lineno), scopes, repeats, in_loop)
    if isinstance(node, ast.ClassDef):
        scopes = (*scopes, node.name)
    if isinstance(node, _LOOPS | ast.ListComp | ast.Lambda):
        repeats = in_loop = True
    for child in ast.iter_child_nodes(node):
        yield from _walk(child, file, scopes, repeats, in_loop)


def _continues(node: ast.AST) -> Iterator[int]:
    if isinstance(node, ast.Continue):
        yield node.lineno
    elif not isinstance(node, _LOOPS):  # whose own `continue` stays inside it
        for child in ast.iter_child_nodes(node):
            yield from _continues(child)


def _last_name(node: ast.AST) -> str | None:
    """The name of the collection in `a.b`, `a.b[key]` or `a.b.setdefault(key, [])`."""
    if isinstance(node, ast.Subscript):
        return _last_name(node.value)
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
        return _last_name(node.func.value)
    return node.id if isinstance(node, ast.Name) else node.attr if isinstance(node, ast.Attribute) else None


def _called(node: ast.AST) -> str | None:
    return _last_name(node.func) if isinstance(node, ast.Call) else None


def _is_call_on(node: ast.AST, word: str) -> bool:
    return isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and _last_name(node) == word


def _adds_to(node: ast.AST, word: str) -> bool:
    if isinstance(node, ast.Call):
        if _called(node) in _ADDS_TO_ARGUMENT:
            return bool(node.args) and _last_name(node.args[0]) == word
        return _called(node) in _ADDS and _is_call_on(node, word)
    if isinstance(node, ast.AugAssign):
        return _last_name(node.target) == word
    if isinstance(node, ast.Assign):
        targets = [each for target in node.targets for each in getattr(target, "elts", [target])]
        named = [target for target in targets if _last_name(target) == word]
        from_itself = bool(named) and word in map(_last_name, ast.walk(node.value))
        return from_itself or any(isinstance(target, ast.Subscript) for target in named)
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):  # one with a decorator, such as a cache
        return node.name == word
    return False


def _keeps_self(node: ast.AST) -> bool:
    """Whether it stores `self`, one of its attributes as it is, or a function that uses `self`."""
    if not isinstance(node, ast.Assign) or not isinstance(node.targets[0], ast.Attribute):
        return False
    value = node.value
    if isinstance(value, ast.Call):
        return any(isinstance(each, ast.Name) and each.id == "self" for each in value.args)
    if isinstance(value, ast.Name | ast.Attribute | ast.Lambda):
        return any(isinstance(each, ast.Name) and each.id == "self" for each in ast.walk(value))
    return False
