"""Folders in the user's cache that link to an installation's files, with one of jobtop's among them."""

import contextlib
import os
import re
import shlex
import shutil
import tempfile
import zlib
from collections.abc import Mapping
from pathlib import Path

import platformdirs

from jobtop import hooks

SHELL = "/bin/bash"  # which runs the wrappers


def mirror(kind: str, original: str, links: Mapping[str, Path]) -> Path:
    """Creates or refreshes a cache folder that holds these links, and is named for `original`."""
    key = zlib.crc32(os.fsencode(f"{original}:{hooks.FOLDER}"))
    return _linked(platformdirs.user_cache_path("jobtop") / f"{kind}-{key:08x}", links)


def add_wrapper(variables: dict[str, str], name: str, **settings: str) -> None:
    """Puts a copy of `hooks/bin/NAME` first on the PATH, for the program of that name that is first now.

    Scripts find an installation's other files from `which NAME`, so links to those lie around the copy.
    """
    program = shutil.which(name, path=variables.get("PATH", ""))
    if not program or is_wrapper(program) or not shutil.which(SHELL):
        return
    program = os.path.abspath(program)
    home = Path(program).resolve().parent.parent
    folder = mirror(name, f"{program}:{home}", _entries(home, but="bin"))
    copy = _linked(folder / "bin", _entries(home / "bin", but=name)) / name
    line = " ".join(f"jobtop_{key}={shlex.quote(text)}" for key, text in {name: program, **settings}.items())
    script = (hooks.FOLDER / "bin" / name).read_text()
    _write_program(copy, os.fsencode(re.sub(rf"(?m)^jobtop_{name}=.*", lambda _: line, script)))
    # The installation's other programs must not hide those that come first on the PATH.
    alone = _linked(folder / "wrapper", {name: copy})
    if shutil.which(copy) and os.pathsep not in str(alone):
        variables["PATH"] = f"{alone}{os.pathsep}{variables['PATH']}"


def is_wrapper(program: str) -> bool:
    return re.search(r"/jobtop/(\w+)-[0-9a-f]{8}/(bin|wrapper)/\1$", program) is not None


def _entries(folder: Path, but: str) -> dict[str, Path]:
    return {entry.name: entry for entry in folder.glob("*") if entry.name != but}


def _linked(folder: Path, links: Mapping[str, Path]) -> Path:
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    for name, target in links.items():
        with contextlib.suppress(FileExistsError):
            (folder / name).symlink_to(target)
    for link in folder.iterdir():
        if link.name not in links and link.is_symlink():  # Julia cannot make a folder where a dead link is
            link.unlink(missing_ok=True)
    return folder


def _write_program(path: Path, content: bytes) -> None:
    """Replaces it in one step, since other ranks may be running it."""
    if path.is_file() and path.read_bytes() == content:
        return
    with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as new:
        new.write(content)
    os.chmod(new.name, 0o700)
    os.replace(new.name, path)
