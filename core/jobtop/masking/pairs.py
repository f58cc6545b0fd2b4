"""Finds the secrets that follow a name inside one argument: in a setting, a header, JSON, a query or code."""

import re
from collections.abc import Iterator

from jobtop.masking.names import likelihood_of, may_be_in
from jobtop.masking.patterns import pattern
from jobtop.masking.values import MASK, MAX_EXAMINED, Likelihood, Span, is_secret

_QUOTE = r"""(?:\\{0,15}["']|%22|&quot;)"""
_PAIR = pattern(
    rf"""(?<![\w.-])(?P<name>[\w.-]+)(?:
        (?P<listed>{_QUOTE}?,[ ]?{_QUOTE}?(?:Parameter)?[Vv]alue{_QUOTE}?[:=][ ]?)
      | (?P<quoted>{_QUOTE}\]?[ ]{{0,8}}(?:=>|[:=]|%3[Aa])\s{{0,8}})
      | (?P<comma>{_QUOTE},[ ]?(?={_QUOTE}))
      | (?P<equals>:?=(?!=)|%3[Dd])
      | (?P<spaced>[ ]{{1,8}}=>?[ ]{{1,8}})
      | (?P<colon>:(?!//)[ \t]{{0,8}})
      | (?P<call>\((?={_QUOTE}))
      | (?P<tag>>(?=[^<>]{{1,256}}</))
    )""",
    re.VERBOSE,
)
_SCHEME = pattern(r"(?i:bearer|basic|token|api-?key|key|bot|negotiate|digest|oauth) +(?=[^\s-])")
_OPENING = pattern(rf"[bfr$]?({_QUOTE})")
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_NEXT_PAIR = r"[,;&] ?[\w.-]{1,64}(?: \w{1,16})?[=:]"
# Each of these finds the end of a value.
_IN_ARGUMENT = pattern(rf"(?!&){_NEXT_PAIR}|\n|;$")
_IN_CONNECTION = pattern(r"""[;\n]|\\*["'](?:\s|$)| -""")
_IN_QUERY = pattern(r"""[&#\s"'\\]""")
_IN_SCRIPT = pattern(rf"""{_NEXT_PAIR}|[\s;&|"'`]|\\["'n\\]|[,)}}\]]{{1,8}}(?=[\s;"']|$)""")
_IN_LIST = pattern(rf"""{_NEXT_PAIR}|[\s"']|\\["'n\\]|[,;)}}\]]{{1,8}}(?=[\s"']|$)""")
_IN_TAG, _IN_HEADER = pattern("<"), pattern("\n")
_CODE = pattern(r"""[a-z_][a-z_.]*[(\[](?:["')\\]|\w+[)\]]|$)""")
_ATTRIBUTE = pattern(r"(?:args|self|cfg|config|os)\.[a-z_]+\b")


def secrets(word: str, is_script: bool) -> Iterator[Span]:
    if not may_be_in(word):
        return
    position = 0
    while pair := _PAIR.search(word, position):
        position = pair.end()
        if likelihood := _likelihood(pair):
            scheme = _SCHEME.match(word, position)
            start, end_of_value = scheme.end() if scheme else position, _end_finder(pair, is_script)
            # Only a value that is hidden, and so skipped, is read to its end.
            value, end = _value(word, start, min(len(word), start + MAX_EXAMINED), end_of_value)
            if is_secret(value, likelihood):
                position = max(end, _value(word, start, len(word), end_of_value)[1])
                yield start, position


def _likelihood(pair: re.Match[str]) -> Likelihood:
    name, kind, text = pair["name"], pair.lastgroup, pair.string
    likelihood, before = likelihood_of(name), text[max(0, pair.start() - 3) : pair.start()]
    if not likelihood or before.endswith("$"):  # a variable that is being read, as in -v $PWD:/work
        return Likelihood.NONE
    if kind == "comma":  # ["--token", "x"] and set("token", "x"), but not a list of columns
        return likelihood if name.startswith("-") or "(" in before else Likelihood.NONE
    if before.endswith("/") and kind in ("equals", "colon"):  # a volume, an image or a partition of a table
        return likelihood if likelihood == Likelihood.CERTAIN and kind == "equals" else Likelihood.NONE
    if kind == "colon" and not pair["colon"][1:]:  # also a module, an image or part of an ARN
        is_header = (
            (not before and not name.isalpha()) or not name.islower() or _SCHEME.match(text, pair.end())
        )
        return (
            Likelihood.NONE
            if before.endswith(":")
            else likelihood
            if is_header
            else min(likelihood, Likelihood.LIKELY)
        )
    in_sentence = kind == "colon" and before.endswith(" ") and before[-2:-1].isalpha() and name.isalpha()
    return min(likelihood, Likelihood.LIKELY) if in_sentence or kind == "call" else likelihood


def _end_finder(pair: re.Match[str], is_script: bool) -> re.Pattern[str]:
    before = pair.string[pair.start() - 1 : pair.start()]
    if pair["tag"]:
        return _IN_TAG
    if before in ("?", "&"):
        return _IN_QUERY
    if is_script:
        return _IN_SCRIPT
    if pair["colon"] and not before and pair["name"].lower() in ("cookie", "authorization"):
        return _IN_HEADER
    if before == ";":
        return _IN_CONNECTION
    return _IN_ARGUMENT if pair.start() == 0 or (before == "+" and pair.start() <= 2) else _IN_LIST


def _value(text: str, start: int, stop: int, end_of_value: re.Pattern[str]) -> tuple[str, int]:
    """The value without its quotes, and where it ends. The value is empty if it is not a literal."""
    start += text.startswith("\\$", start)
    if opening := _OPENING.match(text, start, stop):
        end = _closing(text, opening[1], opening.end(), stop)
        return text[opening.end() : end], min(stop, end + len(opening[1]))
    if text.startswith(('{"', "{'", "{\\", "{ ", "${", "$("), start):  # an object, or a substitution
        end = text.find(")" if text[start + 1] == "(" else "}", start, stop) + 1 or stop
        return text[start:end], end
    closer = _CLOSERS.get(text[start : start + 1])
    inside = text.find(closer, start, stop) + 1 if closer else 0
    found = end_of_value.search(text, inside or start, stop)
    end = found.start() if found else stop
    is_code = end_of_value is not _IN_ARGUMENT and _CODE.match(text, start, min(stop, end + 1))
    is_masked = text.startswith((f"{MASK},", f"{MASK}}}"), start)
    return "" if is_code or is_masked or _ATTRIBUTE.match(text, start, end) else text[start:end], end


def _closing(text: str, quote: str, start: int, stop: int) -> int:
    """The position of the closing quote.

    A quote inside the value has more backslashes before it than the one that opened it.
    """
    end = text.find(quote, start, stop)
    while end > start and text[end - 1] == "\\":
        end = text.find(quote, end + len(quote), stop)
    return stop if end < 0 else end
