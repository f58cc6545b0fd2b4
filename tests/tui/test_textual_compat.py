"""Textual's private names and modules are used in `textual_compat.py` and nowhere else in the package."""

import ast
import functools
import importlib
import inspect
import re
import types
from pathlib import Path

import pytest
import textual

import jobtop_tui
from jobtop_tui.ui import textual_compat

PACKAGE = Path(jobtop_tui.__file__).parent
PRIVATE = r"_[a-zA-Z]\w*"


def defined_in(source):
    """The private methods and instance attributes in some source code."""
    return set(re.findall(rf"(?:\bself\.|\bdef )({PRIVATE})", source))


@functools.cache
def all_of_textual():
    files = Path(textual.__file__).parent.rglob("*.py")
    return defined_in("\n".join(file.read_text("utf-8") for file in files)) - {"_replace"}  # a NamedTuple's


@functools.cache
def names_of(base):
    source = Path(inspect.getfile(base)).read_text("utf-8")
    body = re.search(rf"(?ms)^class {base.__name__}\b.*?(?=^class |^def |\Z)", source)[0]
    return defined_in(body) | {name for name in vars(base) if re.fullmatch(PRIVATE, name)}


def inherited_by(cls):
    return set().union(*(names_of(base) for base in cls.__mro__ if base.__module__.startswith("textual.")))


def imported_paths(node):
    prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
    return [prefix + alias.name for alias in node.names]


def is_own(node):
    return ast.unparse(node.value) in ("self", "cls", "super()")


def private_uses(source, module):
    """The private names that the source imports from Textual, reads from any object, or inherits."""
    tree, found = ast.parse(source), set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            found |= {path for path in imported_paths(node) if re.match(rf"textual\b.*\.{PRIVATE}", path)}
        elif isinstance(node, ast.Attribute) and not is_own(node):
            found |= {node.attr} & all_of_textual()
        elif isinstance(node, ast.Call) and ast.unparse(node.func) in ("getattr", "setattr", "hasattr"):
            found |= {getattr(node.args[1], "value", None)} & all_of_textual()
    for node in tree.body:
        if isinstance(node, ast.ClassDef):
            names = {getattr(it, field, None) for it in ast.walk(node) for field in ("attr", "name", "id")}
            found |= names & inherited_by(getattr(module, node.name))
    return found


def test_no_other_module_uses_a_private_name_of_textual():
    found = {}
    for file in PACKAGE.rglob("*.py"):
        source = file.read_text("utf-8")
        if PACKAGE / "ui" not in file.parents and not re.search(r"\btextual\b|jobtop_tui\.ui\b", source):
            continue
        module = importlib.import_module(".".join(file.relative_to(PACKAGE.parent).with_suffix("").parts))
        if module is not textual_compat and (names := private_uses(source, module)):
            found[module.__name__] = names
    assert not found


def test_each_private_override_still_overrides_something():
    overrides = {name for name in vars(textual_compat.CompatApp) if re.fullmatch(PRIVATE, name)}
    assert {"_display", "_fatal_error"} <= overrides <= inherited_by(textual_compat.CompatApp)


@pytest.mark.parametrize(
    ("source", "name"),
    [
        ("import textual._wait", "textual._wait"),
        ("from textual import _wait", "textual._wait"),
        ("from textual._compositor import Compositor", "textual._compositor.Compositor"),
        ("def draw(app): return app.screen._compositor", "_compositor"),
        ("def draw(app): return getattr(app, '_driver')", "_driver"),
        ("class Mine(App):\n def _fatal_error(self): pass", "_fatal_error"),
        ("class Mine(App):\n def draw(self): return self._driver", "_driver"),
    ],
)
def test_each_kind_of_use_is_found(source, name):
    module = types.ModuleType("example")
    exec(f"from textual.app import App\n{source}", vars(module))
    assert private_uses(source, module) == {name}
