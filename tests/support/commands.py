"""Reads the made-up command lines in `tests/commands/`.

Each line is typed as in a shell. A secret stands between « and ». `<hex40>` and the like become that many
random characters, so that the repository holds nothing that a scanner would take for a real key.
"""

import random
import re
import shlex
import string
from pathlib import Path
from typing import NamedTuple

FOLDER = Path(__file__).parents[1] / "commands"
ALPHABETS = {
    "hex": "0123456789abcdef",
    "num": string.digits,
    "low": string.ascii_lowercase + string.digits,
    "up": string.ascii_uppercase + string.digits,
    "mix": string.ascii_letters + string.digits,
    "url": string.ascii_letters + string.digits + "-_",
    "std": string.ascii_letters + string.digits + "+/",
}
TELLING = 4  # this many characters of a secret in a row are a leak


class Example(NamedTuple):
    line: str
    command: tuple[str, ...]
    secrets: tuple[str, ...]
    rest: str  # the command without them

    def leaked_in(self, text):
        parts = (s[n : n + TELLING] for s in self.secrets for n in range(len(s) - TELLING + 1))
        return [part for part in parts if part in text and part not in self.rest]


def examples(name, seed=0):
    lines = (FOLDER / f"{name}.txt").read_text(encoding="utf-8").splitlines()
    return [example(line, seed) for line in lines if line and not line.startswith("#")]


def example(line, seed=0):
    draw = random.Random(f"{seed} {line}")
    text = line.replace("<uuid>", "<hex8>-<hex4>-<hex4>-<hex4>-<hex12>").replace("<newline>", "\n")
    text = re.sub(
        rf"<({'|'.join(ALPHABETS)})(\d+)>",
        lambda m: "".join(draw.choices(ALPHABETS[m[1]], k=int(m[2]))),
        text,
    )
    marked = "\0".join(shlex.split(text))
    command = tuple(re.sub("[«»]", "", marked).split("\0"))
    return Example(line, command, tuple(re.findall("«([^»]*)»", marked)), re.sub("«[^»]*»", "", marked))
