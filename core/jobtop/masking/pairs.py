"""Finds the secrets that follow a name inside one argument: in a setting, a header, JSON, a query or code."""

import re
from collections.abc import Iterator

from jobtop.masking.names import likelihood_of, may_be_in
from jobtop.masking.values import MASK, MAX_EXAMINED, Likelihood, Span, is_reference, is_secret
from jobtop.patterns import pattern

_QUOTE = r"""(?:\\{0,15}["']|%22|&quot;)"""
_PAIR = pattern(
    rf"""(?<![\w.-])(?P<name>[\w.-]+)(?:
        (?P<listed>{_QUOTE}?,[ ]?{_QUOTE}?(?:Parameter)?[Vv]alue{_QUOTE}?[:=][ ]?)
      | (?P<quoted>{_QUOTE}\]?[ ]{{0,8}}(?:=>|[:=]|%3[Aa])\s{{0,8}})
      | (?P<comma>{_QUOTE},[ ]?(?={_QUOTE}))
      | (?P<equals>:?=|%3[Dd])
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
_IN_QUERY = pattern(r"""[&\s]|\\{0,15}["']""")
_IN_FIELDS = pattern(r"""\s|\\{0,15}["']|[,;)}\]]{1,8}(?=\s|$)""")
_IN_SCRIPT = pattern(rf"""{_NEXT_PAIR}|[\s;&|"'`]|\\["'n\\]|[,)}}\]]{{1,8}}(?=[\s;"']|$)""")
_IN_LIST = pattern(rf"""{_NEXT_PAIR}|[\s"']|\\["'n\\]|[,;)}}\]]{{1,8}}(?=[\s"']|$)""")
_IN_TAG, _IN_HEADER = pattern("<"), pattern("\n")
_VERSION = pattern(r"=\d+\.[\d*]")
# What may stand before a name whose value is the rest of the argument: Hydra's +, or an option as in --env=.
_LEAD = pattern(r"\+{0,2}|--?[\w-]+=")
_TAKES_LIST = pattern(r"(-[vo]|--export|--set(-string)?|--[\w-]+[_-](kw)?args)=?")
_CODE = pattern(r"""[a-z_][a-z_.]*[(\[](?:["')\\]|\w+[)\]]|$)""")
_ATTRIBUTE = pattern(r"(?:args|self|cfg|config|os)\.[a-z_]+\b")


def secrets(word: str, is_script: bool, previous: str) -> Iterator[Span]:
    """The secrets in a word. `previous` is the word before it."""
    if not may_be_in(word):
        return
    position = 0
    while pair := _PAIR.search(word, position):
        position = pair.end()
        if likelihood := _likelihood(pair):
            scheme = likelihood < Likelihood.PASSWORD and _SCHEME.match(word, position)
            start, end_of_value = (
                scheme.end() if scheme else position,
                _end_finder(pair, is_script, likelihood),
            )
            if likelihood >= Likelihood.CERTAIN and not is_script and _takes_the_rest(pair, previous):
                if is_secret(_unquoted(word[start:]), likelihood):
                    yield start, len(word)
                    return
                continue
            # Only a value that is hidden, and so skipped, is read to its end.
            value, end = _value(word, start, min(len(word), start + MAX_EXAMINED), end_of_value)
            # Where quotes make a script's `$` literal, the search of its words finds that.
            if is_secret(value, likelihood) and not (is_script and is_reference(value.lstrip("\\"))):
                position = max(end, _value(word, start, len(word), end_of_value)[1])
                yield start, position


def _takes_the_rest(pair: re.Match[str], previous: str) -> bool:
    """Whether the pair is a whole argument, as in `--token=X`, so that no character ends its value."""
    lead = _LEAD.fullmatch(pair.string, 0, pair.start()) if pair.start() <= MAX_EXAMINED else None
    if not lead or pair.lastgroup != "equals":
        return False
    is_option = pair["name"].startswith("-")
    return is_option or not (
        _TAKES_LIST.fullmatch(lead[0] or previous) or _ATTRIBUTE.match(pair.string, pair.end())
    )


def _unquoted(value: str) -> str:
    return value[1:-1] if len(value) > 1 and value[0] == value[-1] and value[0] in "'\"" else value


def _likelihood(pair: re.Match[str]) -> Likelihood:
    name, kind, text = pair["name"], pair.lastgroup, pair.string
    likelihood, before = likelihood_of(name), text[max(0, pair.start() - 3) : pair.start()]
    if not likelihood or before.endswith("$"):  # a variable that is being read, as in -v $PWD:/work
        return Likelihood.NONE
    if kind == "equals" and text.startswith("=", pair.end()):  # also a comparison, or a package's version
        is_version = likelihood == Likelihood.CERTAIN and _VERSION.match(text, pair.end())
        return Likelihood.NONE if is_version or likelihood < Likelihood.CERTAIN else likelihood
    if kind == "comma":  # ["--token", "x"] and set("token", "x"), but not a list of columns
        return likelihood if name.startswith("-") or "(" in before else Likelihood.NONE
    if before.endswith("/") and kind in ("equals", "colon"):  # a volume, an image or a partition of a table
        return likelihood if likelihood >= Likelihood.CERTAIN and kind == "equals" else Likelihood.NONE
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


def _end_finder(pair: re.Match[str], is_script: bool, likelihood: Likelihood) -> re.Pattern[str]:
    before = pair.string[pair.start() - 1 : pair.start()]
    if pair["tag"]:
        return _IN_TAG
    if before in ("?", "&"):
        return _IN_QUERY
    if is_script:
        return _IN_SCRIPT
    if likelihood >= Likelihood.CERTAIN and pair["colon"] and not before:
        return _IN_HEADER
    if likelihood >= Likelihood.CERTAIN and pair["equals"] and before == " ":  # host=a password=b
        return _IN_FIELDS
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
        end = _closing_bracket(text, "()" if text[start + 1] == "(" else "{}", start, stop)
        return text[start:end], end
    closer = _CLOSERS.get(text[start : start + 1])
    inside = text.find(closer, start, stop) + 1 if closer else 0
    found = end_of_value.search(text, inside or start, stop)
    end = found.start() if found else stop
    is_code = end_of_value is not _IN_ARGUMENT and _CODE.match(text, start, min(stop, end + 1))
    is_masked = text.startswith((f"{MASK},", f"{MASK}}}"), start)
    return "" if is_code or is_masked or _ATTRIBUTE.match(text, start, end) else text[start:end], end


def _closing_bracket(text: str, brackets: str, start: int, stop: int) -> int:
    """The position after the bracket that closes the first one."""
    depth = 0
    for position in range(start, stop):
        if text[position] in brackets:
            depth += 1 if text[position] == brackets[0] else -1
            if not depth:
                return position + 1
    return stop


def _closing(text: str, quote: str, start: int, stop: int) -> int:
    """The position of the closing quote.

    A quote inside the value has more backslashes before it than the one that opened it.
    """
    end = text.find(quote, start, stop)
    while end > start and text[end - 1] == "\\":
        end = text.find(quote, end + len(quote), stop)
    return stop if end < 0 else end
