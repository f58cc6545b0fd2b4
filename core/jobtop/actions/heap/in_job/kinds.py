"""Works out, once for each class, how its objects are measured and what they refer to."""

import gc
import sys
from itertools import chain, islice

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from jobtop.actions.heap.in_job.buffers import BUFFERS, Buffer
    from jobtop.actions.heap.in_job.classes import (
        attempt,
        bases_of,
        class_dict,
        class_name,
        file_of,
        is_own,
        module_of,
        namespace,
    )

_MAX_SCAN = 50_000  # a dict, a set or a deque can be sampled only by going through it

# The sizes of objects that refer to nothing, or only to what other walks reach, by the id of their class.
ATOMS = {id(int): 32, id(float): 24, id(complex): 32}
ATOMS.update(
    (id(type(example)), 0)
    for example in (None, True, sys, attempt.__code__, str.join, str.__add__, type.__dict__["__name__"])
)
_MEMBER = type(type(attempt).__dict__["__globals__"])
ATOMS[id(_MEMBER)] = 0

_FORMS = {
    ("builtins", "dict"): "dict",
    ("builtins", "list"): "sequence",
    ("builtins", "tuple"): "sequence",
    ("builtins", "set"): "set",
    ("builtins", "frozenset"): "set",
    ("collections", "deque"): "deque",
    ("builtins", "function"): "function",
    ("builtins", "type"): "class",
    ("builtins", "module"): "module",
    ("builtins", "generator"): "gi_frame",
    ("builtins", "coroutine"): "cr_frame",
    ("builtins", "async_generator"): "ag_frame",
    ("_contextvars", "ContextVar"): "context variable",
    ("_thread", "_local"): "thread-local",
    ("functools", "_lru_cache_wrapper"): "cache",
    ("asyncio", "AbstractEventLoop"): "loop",
}
_WITH_PLAIN_DICT = {("builtins", "BaseException"), ("types", "SimpleNamespace"), ("functools", "partial")}
_WHOLE = {"pandas", "polars", "pyarrow", "xarray", "scipy", "PIL"}  # their attributes mean nothing to a user
_SMALL = {"builtins", "numpy", "datetime", "decimal", "_thread", "weakref", "re", "torch", "itertools"}


class Kind:
    """What is known about the objects of one class."""

    __slots__ = ("attributes", "base", "form", "measure", "name", "opaque", "own", "size", "slots", "whole")

    def __init__(self, cls: type) -> None:
        self.name = class_name(cls)
        self.form = "object"
        self.base: Any = object  # the class that gives it its form or its buffer
        self.measure: Callable[[Any, Any], Buffer] | None = None
        self.attributes: Callable[[Any], Any] | None = None  # gives an object's `__dict__`
        self.slots: list[tuple[str, Any]] = []
        self.size: int = type.__dict__["__basicsize__"].__get__(cls) + 16
        package = module_of(cls).partition(".")[0]
        self.whole = package in _WHOLE
        self.own = is_own(file_of(namespace(module_of(cls))))
        in_python = False
        for base in reversed((bases_of(cls) or ())[:-1]):
            in_python = self._learn(base)
        # It is an extension's, and may keep any amount of memory that it does not tell of.
        known = in_python or self.measure or self.form != "object"
        self.opaque = not known and package not in _SMALL and package[:1] != "_" and package != "functools"

    def _learn(self, base: type) -> bool:
        """Take in one base class, and say whether Python code keeps attributes in it."""
        key, members = (module_of(base).partition(".")[0], class_name(base)), class_dict(base)
        if key[1] in ("PyDataFrame", "PySeries"):  # some releases of Polars name their module
            key = "builtins", key[1]
        if key in _FORMS:
            self.form, self.base = _FORMS[key], base
        elif key in BUFFERS:
            self.measure, self.base = BUFFERS[key], base
        getter = members.get("__dict__")
        # A proxy may define a `__dict__` that runs any code. The one that a class statement makes is safe.
        if type(getter) is type(type.__dict__["__name__"]):
            if (
                getter.__doc__ and getter.__doc__.startswith("dictionary for instance")
            ) or key in _WITH_PLAIN_DICT:
                self.attributes = getter.__get__
        elif type(getter) is _MEMBER:
            self.attributes = getter.__get__
        if "__slots__" in members:
            self.slots += [(name, slot) for name, slot in list(members.items()) if type(slot) is _MEMBER]
        return bool(self.attributes or self.slots)

    def own_size(self, value: object) -> int:
        if self.form in ("dict", "sequence", "set", "deque"):
            return int(self.base.__sizeof__(value)) + 16
        return self.size

    def sample(self, value: "Any", limit: int) -> "tuple[list[Any], list[Any], int]":
        """Some of a collection's items, from the newest; a dict's keys for them; and how many it has."""
        length = self.base.__len__(value)
        if self.form == "sequence":
            items = self.base.__getitem__(value, slice(None, None, -(length // limit + 1)))
            return list(items), [], length
        step = min(length, _MAX_SCAN) // limit + 1
        if self.form == "dict":
            return _some(reversed, dict.values(value), step), _some(reversed, dict.keys(value), step), length
        return (
            _some(self.base.__reversed__ if self.form == "deque" else self.base.__iter__, value, step),
            [],
            length,
        )

    def named(self, value: object) -> "dict[Any, Any] | None":
        """An object's `__dict__`."""
        attributes = attempt(self.attributes, value) if self.attributes else None
        return attributes if type(attributes) is dict else None


def _some(iterate: "Callable[[Any], Any]", collection: object, step: int) -> "list[Any]":
    # The iterator is made and used up inside one call of C, so no other thread can change the collection.
    return attempt(list, islice(chain.from_iterable(map(iterate, (collection,))), 0, _MAX_SCAN, step)) or []


def referents(value: object) -> "list[Any]":
    cls = type(value)
    found = gc.get_referents(value)
    return found if len(found) > 1000 else [each for each in found if each is not cls]
