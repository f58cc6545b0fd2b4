"""Judges whether a value is a secret, given how strongly its name or its place suggests one."""

import re
from enum import IntEnum

from jobtop.patterns import pattern

MASK = "***"
MAX_EXAMINED = 160  # characters; the start of a value shows what it is

Span = tuple[int, int]


class Likelihood(IntEnum):
    """How strongly a name or a position suggests a secret."""

    NONE = 0
    POSSIBLE = 1  # --session-id: only a long, meaningless value is hidden
    LIKELY = 2  # --key: anything but plain words is
    CERTAIN = 3  # --token: anything but a path, a switch, a small number or a placeholder is
    PASSWORD = 4  # --password: a person may choose any text, so all but a boolean or an absolute path is


_NO_PASSWORD = pattern(r"(?i:true|false|yes|no|on|off|none|null)|[01]?|\*{3}|/[a-z][a-z\d_.-]*/[\w./-]*")
_SUBSTITUTION = r"\$\{[\w.]+(:\w+)?\}|\$\((?!echo|printf|base64)[^()]*\)"
_REFERENCE = pattern(rf"\$[A-Za-z_]\w*|\$\d|{_SUBSTITUTION}")
_HARMLESS = pattern(
    r"(?i:true|false|yes|no|on|off|none|null|auto|required|optional|enabled|disabled)|-?\d{0,3}|\d\.\d+|\*+"
    rf"|\$([A-Z\d]+_)*(KEY|TOKEN)|{_SUBSTITUTION}"
    r"|<[|/]?[A-Za-z_ -]+\d*\|?>|\[[A-Z]+\]|\{[A-Za-z_]*\d*\}|%s|(env|fd):\w+|id=\w+,(src|source|env)=\S+"
)
_PATH = pattern(
    r"(@|file:/{0,2})?((~|\.\.?|\$\{?[A-Z_]+\}?|/[a-z][\w.-]*)/[\w./@+=:-]*|/[a-z]{1,12}"
    r"|[\w.=-]+/[\w./=-]+\.[a-z]{2,11}|[a-z_]+\d*\.(py|sh)"
    r"|[\w./-]+\.(json|ya?ml|toml|txt|pem|key|crt|pub|p12|jks|keytab|env|ini|cfg|conf|csv))"
)
# The keys of a bucket or of a model's weights. A lone `layer4` has the form of `hunter2`, hence the list.
_DATA_KEY = pattern(
    r"[a-z\d_.-]+\.[a-z]{1,11}\d?|[a-z_]+\d{0,4}([./]([a-z_]+\d{0,4}|\d{1,8}))+/?"
    r"|(layers?|blocks?|stage|level|epoch|model|encoder|decoder|hidden|feature|label|class|group|train|split"
    r"|shard|batch|sample|channel|column|field|image)\d{1,4}"
)
_BASE64 = pattern(r"[A-Za-z\d+/]{20,}=*")
_URL = pattern(r"[a-z][a-z\d+.-]*://")
_WORD = (
    r"(?:[A-Z]?[a-z]{1,14}(?:[A-Z][a-z]{1,14}){0,4}|[A-Z]{1,12}|[A-Za-z]{1,4}\d{1,3}|\d{1,5}[A-Za-z]{0,2})"
)
_PLAIN = pattern(rf"{_WORD}|\d{{1,7}}|")
_SEPARATOR = pattern(r"[-_./:,=@+ ]")
_CALLS_ITSELF_SECRET = pattern(r"secret|passw|nvidia_t(lt|ao)|tlt_encode", re.I)
_UNPRONOUNCEABLE = pattern(r"[b-df-hj-np-tv-xz]{6}")
_PASSWORD = pattern(r"(?=.*[a-z])(?=.*[A-Z])(?=.*\d)(?=.*[!#%^&])[^\s/]{8,32}")
_MEANINGLESS = pattern(r"[A-Za-z\d]{16}|[\da-f]{8}-[\da-f]{4}-")
_MIXED = pattern(r"\d[A-Za-z]+\d")
_PIECE = pattern(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
_SYLLABLES = pattern(r"(?=.{3})(?:[^aeiouy\d]{0,3}[aeiouy]{1,2}(?![aeiouy]))+[^aeiouy]{0,4}")
_CASE_CHANGE = pattern(r"[a-z]\d*[A-Z]")
_SEGMENT = pattern(r"[A-Za-z\d]+")


def is_secret(value: str, likelihood: Likelihood) -> bool:
    if likelihood == Likelihood.PASSWORD:
        return not _NO_PASSWORD.fullmatch(value[:MAX_EXAMINED]) or _is_encoded(value[:MAX_EXAMINED])
    value = value[:MAX_EXAMINED].lstrip("\\")
    if not likelihood or _HARMLESS.fullmatch(value) or _is_path(value):
        return False
    if likelihood == Likelihood.CERTAIN:
        return True
    if _URL.match(value) or value.startswith(("/", "$", "{", "[")):  # other rules look inside these
        return False
    if likelihood == Likelihood.LIKELY:
        is_odd = _CALLS_ITSELF_SECRET.search(value) or _UNPRONOUNCEABLE.search(value)
        return bool(is_odd) or not (is_plain(value) or _DATA_KEY.fullmatch(value))
    is_meaningless = _MEANINGLESS.search(value) and _MIXED.search(value)
    return bool(is_meaningless or _PASSWORD.fullmatch(value)) or is_random(value)


def is_reference(value: str) -> bool:
    """Whether a shell would put something else in its place, as it does for `$NAME` or `$(cat file)`."""
    return bool(_REFERENCE.fullmatch(value))


def _is_path(value: str) -> bool:
    return bool(_PATH.fullmatch(value)) and not _is_encoded(value)


def _is_encoded(value: str) -> bool:
    """Whether the value is a key in Base64. One in 64 starts with a slash, like a path."""
    return bool(_BASE64.fullmatch(value)) and len(_CASE_CHANGE.findall(value)) > 2


def is_plain(value: str) -> bool:
    """Whether it is made of words and small numbers, like `val/top1_acc`."""
    return value.count("=") < 3 and all(_PLAIN.fullmatch(part) for part in _SEPARATOR.split(value))


def is_random(value: str) -> bool:
    """Whether it looks drawn at random from both cases, unlike a hash or `Wav2Vec2ForCTC-960h`."""
    value = value[:MAX_EXAMINED]
    changes = len(_CASE_CHANGE.findall(value))
    if len(value) < 16 or changes < max(2, len(value) / 20):
        return False
    segments = _SEGMENT.findall(value)
    length = sum(map(len, segments))
    pieces = _PIECE.findall(value)
    spoken = sum(len(p) for p in pieces if not p.isupper() and _SYLLABLES.fullmatch(p.lower()))
    # Names have a separator every few characters, and most of their letters can be pronounced.
    if max(map(len, segments)) >= 24:
        return spoken < 0.58 * length and len(pieces) >= 0.3 * length
    return length >= 7 * len(segments) and spoken < 0.45 * length and len(pieces) >= 0.28 * length
