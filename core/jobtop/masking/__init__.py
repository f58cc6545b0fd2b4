"""Hides the secrets in a command line as it is read, so that nothing later can print or store them.

A secret is known by its own shape (`shapes`), by the name that it is given (`names`, `pairs`), or by its
place among a program's arguments (`arguments`). Each rule returns spans of the text, in time linear in it.
"""

import functools
from collections.abc import Iterator, Sequence

from jobtop.masking import arguments, names, pairs, shapes, shell
from jobtop.masking.values import MASK, Span

MAX_DEPTH = 6  # commands quoted inside commands, as in ssh host "docker exec c sh -c '...'"


def mask(command: Sequence[str], max_length: int | None = None) -> tuple[str, ...]:
    """The command with `***` for each secret, cut to `max_length` characters.

    It is cut here because what follows a secret, such as the `@` in a URL, may be what gives it away.
    """
    text = "\0".join(command)
    spans = _secrets(text, command)
    if command and shell.has_words(title := command[0]):
        spans += _secrets(title, title.split(" "))  # a title is arguments joined by spaces, with no quoting
    return tuple(_hide(text, spans, max_length).split("\0")) if command else ()


@functools.lru_cache(maxsize=1024)  # names and evidence repeat
def mask_text(text: str) -> str:
    """The text with `***` for each secret. It may be a title, a script or a message that quotes a command."""
    return _hide(text, _secrets(text, [text]), None)


@functools.lru_cache(maxsize=1024)
def mask_name(name: bytes) -> str:
    """The kernel's name for a process, masked. It is the start of the process's title, if it has set one."""
    return mask_text(name.decode(errors="replace"))


def mask_tags(tags: dict[str, str]) -> dict[str, str]:
    """The tags with a job's name masked, since that is free text.

    The other tags are ids, which must stay distinct.
    """
    return {name: mask_text(value) if name.endswith("NAME") else value for name, value in tags.items()}


def _secrets(text: str, words: Sequence[str]) -> list[Span]:
    spans = list(shapes.secrets(text))
    if "'" in text or "@" in text or names.may_be_in(text) or arguments.may_be_in(text):
        starts = [0]
        for word in words:
            starts.append(starts[-1] + len(word) + 1)
        spans += [(starts[n] + start, starts[n] + end) for n, (start, end) in _in_words(words, MAX_DEPTH)]
    return spans


def _in_words(words: Sequence[str], depth: int) -> Iterator[tuple[int, Span]]:
    """The secrets in a list of words, each as the index of its word and a span within it."""
    yield from arguments.secrets(words)
    scripts = shell.scripts_among(words)
    for number, word in enumerate(words):
        spans = list(pairs.secrets(word, number in scripts, words[number - 1] if number else ""))
        spans += shapes.url_password(word, number in scripts)
        if depth < MAX_DEPTH:
            spans += shapes.phrases(word)
        if depth and shell.has_words(word):
            inner = shell.split(word)
            found = _in_words([each.text for each in inner], depth - 1)
            spans += [
                inner[n].locate(span, word)
                for n, span in found
                if span[0] < span[1] and not inner[n].is_syntax(span, word)
            ]
        yield from ((number, span) for span in spans)


def _hide(text: str, spans: list[Span], max_length: int | None) -> str:
    parts: list[str] = []
    shown, last = 0, len(text) if max_length is None else max_length
    for start, end in sorted(spans):
        if start < min(end, last):
            if start > shown or not parts:
                parts += text[shown:start], MASK
            shown = max(shown, end)
    return "".join(parts) + text[shown:last]
