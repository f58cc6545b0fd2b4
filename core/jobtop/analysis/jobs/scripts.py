"""Finds the script, module or class in an interpreter's command line."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from jobtop.patterns import pattern


class Syntax(NamedTuple):
    """How an interpreter reads its arguments."""

    suffixes: tuple[str, ...]  # of its scripts
    valued: str = ""  # the options whose value is the next argument
    code: str = ""  # the options that give code in place of a script
    naming: str = ""  # the options whose value is the program


_SYNTAX = {
    "python": Syntax((".py", ".pyz", ".ipynb")),
    "julia": Syntax(
        (".jl",),
        "-t --threads -p --procs -L --load -J --sysimage -C --cpu-target -H --home --machine-file "
        "--gcthreads --heap-size-hint",
        "-e --eval -E --print",
        "-m --module",
    ),
    "java": Syntax(
        (".jar", ".java"),
        "-cp -classpath --class-path -p --module-path --upgrade-module-path --add-modules --add-opens "
        "--add-exports --add-reads --patch-module --limit-modules --enable-native-access --source",
        naming="-jar -m --module",
    ),
    "node": Syntax(
        (".js", ".mjs", ".cjs", ".ts"),
        "-r --require --import --loader --experimental-loader --env-file -C --conditions --title",
        "-e --eval -p --print",
    ),
    "perl": Syntax((".pl",), "-I", "-e -E"),
    "ruby": Syntax((".rb",), "-r -I -C -E --encoding", "-e"),
    "Rscript": Syntax((".R", ".r"), code="-e"),
    "R": Syntax((".R", ".r"), "-d -g --encoding", "-e --args", "-f --file"),
}
_SUFFIXES = (".sh", *(suffix for syntax in _SYNTAX.values() for suffix in syntax.suffixes))
INTERPRETER = pattern(r"(julia|java|node|perl|ruby|Rscript|R)(js)?[\d.]*$")
_INSTALLED = pattern(r"/(site-packages|dist-packages|node_modules|lib/python[\d.]+|pydev)/")
_SETTINGS = pattern(r"(?<![a-z])(conf|configs?|cfgs?|settings|rc)(?![a-z])")
# In `tool --x a.py`, only the tool knows whether --x takes a value. These always run a script.
_RUNNER = pattern(r"(?i)prof|trace|coverage|debug|pu?db$|pydevd|memray|scalene|pyinstrument")
_READER = pattern(
    r"lint|mypy|pyright|flake|^(spyder|thonny|idle3?|black|isort|yapf|prettier|tsc|py_compile|compileall)$"
)
_CODE_FLAGS = pattern(r"-[alnpsw0-9]+[eE]")  # perl -lane
_CONNECTION_FILE = pattern(r"kernel-[\w-]+\.json")


def python_operand(arguments: Sequence[str]) -> tuple[str, str | None, Sequence[str]]:
    """Python's one-letter options, the script, module or code that follows them, and its arguments."""
    flags, remaining = "", iter(arguments)
    for argument in remaining:
        if argument == "-":
            break
        if not argument.startswith("-"):
            return flags, argument, list(remaining)
        if argument == "--check-hash-based-pycs":
            next(remaining, None)
        elif found := re.match(r"-([^-cmWX]*)([cmWX]?)(.*)", argument, re.DOTALL):
            plain, valued, value = found.groups()
            flags += plain
            if valued:
                value = value or next(remaining, "")
            if valued in {"c", "m"}:
                return flags + valued, value, list(remaining)
    return flags, None, ()


def shell_operand(arguments: Sequence[str]) -> tuple[str, str | None]:
    """A shell's one-letter options, and the script or code that follows them."""
    flags, remaining = "", iter(arguments)
    for argument in remaining:
        if not argument.startswith(("-", "+")):
            return flags, None if "s" in flags else argument
        if argument in {"--rcfile", "--init-file"}:
            next(remaining, None)
        elif not argument.startswith("--"):
            flags += argument[1:]
            if argument.endswith(("o", "O")):
                next(remaining, None)
    return flags, None


def interpreted_script(language: str, arguments: Sequence[str]) -> str | None:
    """The path of the script, or the main class, that an interpreter other than Python runs."""
    syntax, remaining = _SYNTAX[language], iter(arguments)
    for argument in remaining:
        option, _, value = argument.partition("=")
        if option in syntax.code.split() or argument == "-" or _is_code_flags(language, argument):
            return None
        if option in syntax.naming.split():
            return (value or next(remaining, "")).replace("~+~", " ") or None  # R's stand-in for a space
        if argument in syntax.valued.split():
            next(remaining, None)
        elif argument and not argument.startswith(("-", "@", "+")) and not argument.isdecimal():
            return script_run_by(argument, list(remaining), language)
    return None


def script_run_by(
    program: str, arguments: Sequence[str], language: str = "python", runs: bool = False
) -> str:
    """The script that a tool such as a profiler or a launcher was given, or else the program itself.

    A tool is a module, or a program that has no suffix or is part of a library. A user's own script is
    none, so the files that it is given are its input. `runs` says that it is known to run a script.
    """
    suffixes, name = _SYNTAX[language].suffixes, name_of(program)
    if is_own_script(program) or _READER.search(name):
        return program
    runs = runs or bool(_RUNNER.search(name))
    for index, (option, word) in enumerate(with_options(arguments)):
        if runs and option in {"-m", "--module"}:
            return script_run_by(word, arguments[index + 1 :], language)
        is_script = word.endswith(suffixes) and not word.startswith("-") and "=" not in word
        is_settings = _SETTINGS.search(f"{option} {'/'.join(word.split('/')[-2:])}")
        if is_script and (runs or not option) and not (is_settings and (option or not runs)):
            return word
    return program


def is_own_script(path: str) -> bool:
    return path.endswith(_SUFFIXES) and not _INSTALLED.search(path)


def with_options(arguments: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Each argument, after the option whose value it may be, or after an empty string."""
    for before, word in zip(("", *arguments), arguments, strict=False):
        may_take = before.startswith("-") and before.strip("-") and "=" not in before
        yield before if may_take else "", word


def notebook_of(title: str, arguments: Sequence[str], session: str) -> str | None:
    """The notebook of a Jupyter kernel. What a kernel starts inherits `session`, and is no kernel."""
    connected = any(_CONNECTION_FILE.fullmatch(name_of(word)) for word in arguments)
    if not session.endswith(".ipynb") or not (connected or title.startswith("ipykernel")):
        return None
    return re.sub(r"-jvsc-[\da-f-]+", "", name_of(session))  # VS Code makes each session's name unique


def name_of(path: str) -> str:
    """The last part of a path. A package's `__main__.py` goes by its folder."""
    return path.removesuffix("/__main__.py").rstrip("/").rpartition("/")[2]


def _is_code_flags(language: str, argument: str) -> bool:
    return language in {"perl", "ruby"} and bool(_CODE_FLAGS.fullmatch(argument))
