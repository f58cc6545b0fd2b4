"""Copies jobtop, pytest and what they need into FOLDER/lib, and their programs into FOLDER/bin."""

import compileall
import shutil
import sys
from importlib.metadata import distribution
from importlib.util import find_spec
from pathlib import Path

from packaging.requirements import Requirement

WANTED = ("jobtop", "py-spy", "pytest", "pytest-timeout", "pytest-xdist")


def dependencies(name, extras=()):
    """The names of all distributions that this one needs, however indirectly."""
    for need in map(Requirement, distribution(name).requires or ()):
        if not need.marker or any(need.marker.evaluate({"extra": extra}) for extra in ("", *extras)):
            yield need.name
            yield from dependencies(need.name, need.extras)


def main(folder):
    if sys.version_info[:2] != (3, 11):
        sys.exit("The guest has Python 3.11.")
    for name in {*WANTED, *(need for wanted in WANTED for need in dependencies(wanted))}:
        for file in distribution(name).files:
            source = Path(file.locate())
            if file.parts[0] != ".." and source.exists():
                (folder / "lib" / file).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(source, folder / "lib" / file)
            elif file.parent.name == "bin" and not source.read_bytes().startswith(b"#!"):
                shutil.copy2(source, folder / "bin")
    for name in "jobtop", "jobtop_tui":  # an editable install keeps these elsewhere
        source = find_spec(name).submodule_search_locations[0]
        shutil.copytree(source, folder / "lib" / name, dirs_exist_ok=True)
    compileall.compile_dir(folder / "lib", quiet=2)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
