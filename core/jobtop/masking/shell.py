"""Splits a script or a title into words, and remembers where each character came from.

`shlex` gives no positions, and refuses the open quote of a command line that was cut short.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from jobtop.masking.values import Span, is_reference
from jobtop.patterns import pattern

OPERATORS = frozenset({";", "&", "&&", "|", "||", "(", ")", "\n", "`", "<<<"})

_PIECE = pattern(
    r"""(?P<operator>&&|\|\||<<<|[;&|()\n`])|(?P<space>(?:[^\S\n]|\\\n)+)|\$?'(?P<single>[^']*)'?"""
    r"""|"(?P<double>(?:[^"\\]|\\.?)*)"?|\\(?P<escaped>.?)"""
    r"""|(?P<plain>\$\([^()]*\)|[^\s;&|()`'"\\$<]+|.)""",
    re.DOTALL,
)
_IN_DOUBLE_QUOTES = pattern(r"""\\(["\\$`])|([^\\]+|.)""", re.DOTALL)
_REDIRECTION = pattern(r"\d?[<>]")
_SPACE = pattern(r"\S\s+\S")
_SCRIPT_OPTION = pattern(r"-[a-z]*c|--(wrap|command|cmd|run)")
_TAKE_SCRIPTS = frozenset({"ssh", "tmux", "watch", "eval", "parallel", "pdsh", "clush"})


class Word(NamedTuple):
    text: str  # without its quotes
    positions: list[int]  # of each character, in the script
    quoted: frozenset[int]  # the positions that a backslash or single quotes take literally

    def is_syntax(self, span: Span, script: str) -> bool:
        """Whether this part is a variable or a redirection, which the program will never see."""
        part, start = self.text[slice(*span)], self.positions[span[0]]
        if start in self.quoted:
            return False
        is_bare = not span[0] and not script.endswith('"', 0, start)
        return is_reference(part) or (is_bare and bool(_REDIRECTION.match(part)))

    def locate(self, span: Span, script: str) -> Span:
        """Where a part of this word lies in the script, with the quotes that hold only that part."""
        start, end = self.positions[span[0]], self.positions[span[1] - 1] + 1
        is_quoted = start > 0 and script[start - 1] in "'\"" and script[start - 1] == script[end : end + 1]
        return (start - 1, end + 1) if is_quoted else (start, end)


def has_words(text: str) -> bool:
    return bool(_SPACE.search(text))


def scripts_among(words: Sequence[str]) -> set[int]:
    """The words in which a space ends a value: `sh -c 'TOKEN=a train'`, but not `env 'TOKEN=a b' train`."""
    scripts, takes_scripts = set(), False
    for number, word in enumerate(words):
        if has_words(word) and (not number or takes_scripts or _SCRIPT_OPTION.fullmatch(words[number - 1])):
            scripts.add(number)
        takes_scripts = takes_scripts or word.rpartition("/")[2] in _TAKE_SCRIPTS
    return scripts


def split(script: str) -> list[Word]:
    """The words of a script.

    An operator is a word of its own. So is a `$(...)`, unless there is no other word.
    """
    words = _split(script)
    return _split(script.replace("$(", " (")) if [word.text for word in words] == [script] else words


def _split(script: str) -> list[Word]:
    words: list[list[int]] = []
    literal: set[int] = set()
    is_open = False
    for piece in _PIECE.finditer(script):
        kind = piece.lastgroup or ""
        if kind == "operator" or (kind != "space" and not is_open):
            words.append([])
        is_open = kind not in ("operator", "space")
        if kind == "double":
            for part in _IN_DOUBLE_QUOTES.finditer(script, *piece.span(kind)):
                words[-1] += range(*part.span(part.lastindex or 0))
                literal.update(range(*part.span(1)))
        elif kind != "space":
            words[-1] += range(*piece.span(kind))
            if kind in ("single", "escaped"):
                literal.update(range(*piece.span(kind)))
    quoted = frozenset(literal)
    return [Word("".join([script[at] for at in positions]), positions, quoted) for positions in words]
