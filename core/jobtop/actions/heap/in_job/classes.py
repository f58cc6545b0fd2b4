"""Reads classes and modules without running their code, as `getattr` and `isinstance` could."""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

MODULE = type(sys)
_STANDARD_LIBRARY = os.__dict__.get("__file__", "<").rpartition("/")[0] + "/"

class_dict: "Callable[[Any], Any]" = type.__dict__["__dict__"].__get__
class_name: "Callable[[Any], str]" = type.__dict__["__name__"].__get__
bases_of: "Callable[[Any], tuple[type, ...]]" = type.__dict__["__mro__"].__get__
module_dict: "Callable[[Any], dict[str, Any]]" = class_dict(MODULE)["__dict__"].__get__


def attempt(function: "Callable[..., Any]", *arguments: object) -> "Any":
    """Call a function that is written in C, and return None if it fails."""
    try:
        return function(*arguments)
    except Exception as error:
        if error.__traceback__ and error.__traceback__.tb_next:  # one of the job's signal handlers raised it
            raise
        return None


def module_of(cls: type) -> str:
    name = attempt(type.__dict__["__module__"].__get__, cls)
    return name if type(name) is str else ""


def namespace(module: str) -> "dict[str, Any]":
    """The globals of a module, or nothing if the job has not imported it."""
    found = sys.modules.get(module)
    return module_dict(found) if issubclass(type(found), MODULE) else {}


def file_of(variables: "dict[str, Any]") -> str:
    file = variables.get("__file__")
    return file if type(file) is str else ""


def is_own(file: str) -> bool:
    """Whether a file is the job's own source, and not a library's."""
    if "/site-packages/" in file or "/dist-packages/" in file or file.endswith("/jobtop_gc.py"):
        return False
    return bool(file) and not file.startswith((_STANDARD_LIBRARY, "<frozen", "<jobtop"))
