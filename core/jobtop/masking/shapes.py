"""Finds the secrets that their own form gives away, whatever they are called."""

import binascii
import re
from collections.abc import Iterator

from jobtop.masking import names
from jobtop.masking.values import MAX_EXAMINED, Likelihood, Span, is_plain, is_random, is_secret
from jobtop.patterns import pattern

# The prefixes that issuers put on their tokens. The prefix is left, to tell whose token it was.
_ISSUED = pattern(
    r"(?<![A-Za-z\d])(?:(?:hf|api_org|gh[pousr]|github_pat|[sr]k_(?:live|test)|whsec|npm|gsk|r8|pcsk|shp[a-z]{2}"
    r"|do[opr]_v1|dckr_pat|lsv2|wandb_v1|glsa|glc|sntry[su]|lin_api|sbp|KGAT)_"
    r"|(?:sk|nvapi|gl(?:pat|ptt|rt|dt|cbt)|xox[a-z]|xapp|xai|pplx|tvly|pypi|tskey|key|GOCSPX|AGE-SECRET-KEY)-"
    r"|(?:hv[sbr]|ya29|SG)\.|AIza|A[KS]IA(?=[A-Z\d]{4})|dapi(?=[\da-f]{4})|sha256~|eyJ(?=[\w-]{8,512}\.(?:ey|\.)))"
    r"([\w.=+-]+)",
    re.ASCII,
)
_RUN = pattern(r"[A-Za-z\d_+/-]{20,}={0,2}", re.ASCII)
_HEAD, _TAIL = pattern(r"[\w.~-]+[.~]$"), pattern(r"[\w.~-]{1,256}")
_ONE_CASE = pattern(r"[a-z\d]{28,}|[A-Z\d]{28,}")
_HASH = pattern(r"[a-z]{0,8}[\da-f]+|[\dA-F]+|[ACGTUN]+")
_DIGIT_THEN_LETTER = pattern(r"\d[A-Za-z]")
_FOLDER = pattern(r"(?:^|/)[a-z][a-z_-]{2,}\d{0,2}/")
_EXTENSION = pattern(r"\.[a-z][a-z\d]{0,10}(?![\w-])")
_PUBLIC = pattern(r"sha\d+-|AAAA[BCE]|Qm\w{44}$|baf[ky]")  # a digest, an SSH public key, an IPFS address
_NAMES_NO_SECRET = pattern(
    r"(?i:[^a-z]id|uid|hash|sha\d*|md5|digest|sum|etag|commit|rev|name|model|seq|sequence|smiles|dir|path|file)"
    r"""["']?[=:\0 ]+["']?$"""
)

_URL = pattern(r"""://([^\s\0"'<>\\]+)""")
_URL_ARGUMENT = pattern(r"(?:[\w.+-]{1,96}[=:]){0,4}(?P<scheme>[\w+.-]{1,32})://[^\s/:?\[]{0,256}:")
_NEXT_URL = pattern(r"[,;=\s][a-z][\w+.-]{1,31}://")
# A port, and not the start of a password, though an `@` follows in the query or the path.
_PORT_AND_QUERY = pattern(r"\d{4,5}(?:,[\w.:-]+)*/[\w.-]+\?\w+=")
_PORT_AND_PATH = pattern(r"\d{1,5}(?:[\s/]|\?\w+=)")
_HAS_AT_IN_PATHS = ("http", "https", "ssh", "git", "ftp", "rsync", "hdfs", "s3", "oci", "docker", "oras")
_UP_TO_SCHEME = pattern(r"(?:(?!://).)+")
_USER_AND_PASSWORD = pattern(r"([^/:?]*:)(?!\d{1,5}[/?,])(.*)@(?=[\w\[/.$%{-]|$)")
_USER = pattern(r"([^/:@]+):?@")
_CUT_PASSWORD = pattern(r"[\w.%+-]*:(?![\d,:]*$|\$|\{|%|\*|port$|PORT$|\d+[,;)])([^/@]+)")
_QUERY = pattern(r"[?&#](?:amp;)?([\w.-]+)=([^&#]+)")
_SIGNATURE_FIELD = pattern(
    r"(?i)(?:^|[_-])(?:sig|signature|key|code|hmac|ticket|jwt|sas|credential|access_?key_?id)$"
)
_HOOK = pattern(r"[/.](?:web)?hooks?[/.]|hc-ping\.|api\.telegram\.|ntfy\.|infura\.io|/trigger/|/t/")
_STREAM_KEY = pattern(r"[^/]+/[^/]+/((?=[^/?]*\d)[^/?]{12,})")  # it follows the host and the application
_SEGMENT = pattern(r"/([^/?#;]+)")

# The first group is the secret. Each is tried only on text that holds its mark, so it is compiled on need.
_PHRASES = (
    ("PRIVATE KEY", r"(?s)-----BEGIN [A-Z ]{0,24}PRIVATE KEY[A-Z ]{0,8}-----([^\0]+?)(?=-----END|\0|\Z)"),
    ("earer", r"""\b(?:Bearer[ \0]+(?!tokens?\b)|bearer[ \0]+(?![a-z]+(?![\w.-])))([\w.~+/=-]{6,})"""),
    (
        "@",
        r"""(?<![^\s\0="'])(?!mailto:)[\w.-]+:(?![/$])([^\s\0="']{1,256})"""
        r"@(?:tcp\(|[A-Za-z][\w-]{0,63}(?:\.\w|:\d{1,5}\b)|(?:\d{1,3}\.){3}\d)",
    ),
    ("thin:", r"jdbc:oracle:thin:\w+/([^\s\0@]{1,256})"),
    (":AA", r"(?<!\d)\d{8,10}:(AA[\w-]{8,})"),
    ("$", r"(?:\$(?:2[aby]|[156y]|apr1|argon2id?)\$)([\w./$=,+]{16,})"),
    (
        "'",
        r"(?i)\b(?:identified (?:with \w{1,32} )?by|password|secret)"
        r" {1,8}(?:'\\'|\\)?'(?!\"')([^'\0]{1,256})",
    ),
    ("auth=", r"""auth=\w{0,32}\(\\?["'][^"'\0]{0,256}["'], ?\\?["']([^"'\0]{1,256})"""),
    ("login(", r"""login\((?:\\?["'][^"'\0]{0,256}["'], ?)?\\?["']([^"'\\\0]{1,256})"""),
    # A URL inside other text, whose password may hold the characters that otherwise end one.
    (
        "@",
        r"""://[^\s\0/:@\["']{0,256}:(?!\d{1,5}\\?["'][,;)}\]]|\$\{?\w+\}?@)([^\s\0/]{1,256})@(?!sha256:)""",
    ),
    (
        "@",
        r"""(?i)(?<![a-z])(?:conn(?:ect(?:ion)?)?(?:[_-]?str(?:ing)?)?|dsn|db|database|userid|log[io]n)"""
        r"""[=\0 ]["']?\w{1,64}/(?!\$\{?[A-Z_]+\}?@)([^\s\0/]{1,256})@(?!sha256:)""",
    ),
)


def secrets(text: str) -> Iterator[Span]:
    issued = {token.start(): token.span(1) for token in _ISSUED.finditer(text) if _is_issued(token)}
    yield from issued.values()
    for run in _RUN.finditer(text):
        if issued.get(run.start(), (0, 0))[1] < run.end() and _is_generated(run):
            # Some tokens have dots and the like in them, which end a run.
            head = _HEAD.search(text, max(0, run.start() - 32), run.start())
            tail = _TAIL.match(text, run.end())
            yield head.start() if head else run.start(), tail.end() if tail else run.end()
    for url in _URL.finditer(text):
        yield from _in_url(text, *url.span(1))
    yield from phrases(text)


def phrases(text: str) -> Iterator[Span]:
    """The secrets inside the fixed phrases of `_PHRASES`.

    Some of these have quotes in them, so they show only once a shell's own quotes are taken off.
    """
    for mark, phrase in _PHRASES:
        if mark in text:
            yield from (found.span(1) for found in re.finditer(phrase, text))


def url_password(word: str, is_script: bool) -> Iterator[Span]:
    """The password of a word that is a URL. Few people escape one, so it runs to the last `@`."""
    if is_script or "@" not in word or not (url := _URL_ARGUMENT.match(word)):
        return
    port = _PORT_AND_PATH if url["scheme"].endswith(_HAS_AT_IN_PATHS) else _PORT_AND_QUERY
    if port.match(word, url.end()):
        return
    following = _NEXT_URL.search(word, word.find("@"))
    end = word.rfind("@", url.end(), following.start() if following else len(word))
    if end > 0 and not word.startswith("@sha256:", end):
        yield url.end(), end


def _is_issued(token: re.Match[str]) -> bool:
    """Whether a known prefix starts a real token, unlike in `hf_cache_2024` or `sk-learn`.

    A token at the very end may have been cut short.
    """
    rest = token[1][:MAX_EXAMINED]
    longest = max(re.split(r"[-_.=]", rest), key=len)
    if token.end() == len(token.string) and not longest.islower() and not is_plain(rest):
        return True
    if len(rest) >= 20 and not rest.islower() and not is_plain(rest):
        return True
    return len(longest) >= 20 or (len(rest) >= 16 and len(longest) >= 10 and not is_plain(longest))


def _is_generated(run: re.Match[str]) -> bool:
    """Whether a run of the characters of Base64 is random, and no file's name, hash or id."""
    value, text = run[0][:MAX_EXAMINED], run.string
    if value.islower() or value.isupper():
        if not _ONE_CASE.fullmatch(value) or _HASH.fullmatch(value):
            return False
        if len(_DIGIT_THEN_LETTER.findall(value)) < 4:
            return False
    elif not is_random(value):
        return False
    if _FOLDER.search(value) or _EXTENSION.match(text, run.end()) or _PUBLIC.match(value):
        return False
    before = text[max(0, run.start() - 16) : run.start()]
    if _NAMES_NO_SECRET.search(before) or (before.endswith((".", ":", "~")) and "/" in before + value[0]):
        return False
    return not _is_harmless_json(run[0])


def _is_harmless_json(encoded: str) -> bool:
    """Whether it is JSON in Base64 with no secret in it, such as DeepSpeed's list of hosts."""
    if not encoded.startswith("eyJ"):
        return False
    try:
        text = binascii.a2b_base64(f"{encoded.replace('-', '+').replace('_', '/')}==").decode()
    except ValueError:
        return False
    return not names.may_be_in(text) and not re.search(r"[\w+/-]{20}|@", text)


def _in_url(text: str, start: int, end: int) -> Iterator[Span]:
    """The secrets in a URL. `start` is just after the `://`."""
    for inner in _UP_TO_SCHEME.finditer(text, start, end):  # a list, or a URL in a query
        yield from _user_in_url(text, *inner.span(), is_last=inner.end() == len(text))
    for field in _QUERY.finditer(text, start, end):
        if _SIGNATURE_FIELD.search(field[1][-32:]) and is_secret(
            field[2], Likelihood.CERTAIN if len(field[2]) > 5 else Likelihood.LIKELY
        ):
            yield field.span(2)
    if text.endswith(("rtmp", "rtmps"), 0, start - 3) and (key := _STREAM_KEY.match(text, start, end)):
        yield key.span(1)
    hook = _HOOK.search(text, start - 1, end)
    if hook or text.endswith(("http", "https"), 0, start - 3):
        for segment in _SEGMENT.finditer(text, start, end):
            value, is_in_hook = segment[1], hook is not None and segment.end() > hook.end()
            if (is_in_hook and len(value) >= 16 and not is_plain(value)) or (
                "." not in value and is_random(value)
            ):
                yield segment.span(1)


def _user_in_url(text: str, start: int, end: int, is_last: bool) -> Iterator[Span]:
    start += 2 * text.startswith("//", start)
    is_image = text.endswith(("docker://", "library://", "oras://"), 0, start)  # whose colon starts a tag
    if login := _USER_AND_PASSWORD.match(text, start, end):
        host = text.find("/", text.find("@", login.start(2), end), end)  # the path may hold another @
        stop = text.rfind("@", start, end if host < 0 else host)
        if not re.fullmatch(r"\$\{?[A-Z_]+\}?", login[2]) and not text.startswith("@sha256:", stop):
            yield login.start(2), stop
        if is_secret(login[1][:-1], Likelihood.POSSIBLE):  # a token, with a password that is only a filler
            yield start, login.end(1) - 1
    elif user := _USER.match(text, start, end):
        is_web = text.endswith(("http://", "https://"), 0, start)
        if is_secret(user[1], Likelihood.LIKELY if is_web and len(user[1]) >= 7 else Likelihood.POSSIBLE):
            yield user.span(1)
    elif is_last and not is_image and (cut := _CUT_PASSWORD.fullmatch(text, start, end)):
        yield cut.span(1)
