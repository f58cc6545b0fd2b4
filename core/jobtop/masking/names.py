"""Judges the name of an option, a variable, a header or a field by the words that it is made of."""

import functools

from jobtop.masking.values import Likelihood
from jobtop.patterns import pattern

MAX_NAME = 96  # characters; of a longer name, the end is what counts


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_STEMS = _words(
    "pass pw psw secret token key auth cred cookie bearer jwt psk sig sess licen webhook mnemonic otp hmac "
    "salt sas access appid wandb phrase"
)
_SHORT_STEM = pattern(r"(?:pat|pin|-ak|-sk)(?![a-z])")
_WORD = pattern(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
# These are often written without a separator: PGPASSWORD, storepass, authtoken.
_ENDING = pattern(r"(.+?)(password|passwd|passphrase|pass|pwd?|secret|token|key|auth)")
_ORDINARY = _words(
    "bypass compass surpass overpass monkey donkey hockey turkey hotkey whiskey pkey oauth xauth oldpwd"
)

_PASSWORDS = _words("password passwords passwd passphrase pswd rootpw bindpw")
_CERTAIN = _PASSWORDS | _words(
    "passcode pass pw pwd passin passout secret "
    "token credential credentials cred creds authorization auth cookie cookies bearer jwt psk pat mnemonic "
    "otp totp secrets"
)
_LIKELY = _words("key oauth pin hmac salt sas license licence")
_POSSIBLE = _words(
    "keys tokens sig signature session sessionid jsessionid phpsessid webhook authentication access ak sk "
    "appid wandb"
)
_ONLY_SECRETS = _words("password passwd passphrase secret credential credentials")
# Before `key`, these say that it opens something.
_BEFORE_SECRET_KEY = _words(
    "api access secret private priv auth license licence account app application client consumer encryption "
    "encrypt enc decryption decrypt crypt signing master admin shared subscription service session deploy "
    "storage sas hmac aes fernet jwt functions unseal activation registration ssh tls wandb openai "
    "anthropic ngc tao tlt hf aws azure gemini comet neptune kaggle stripe google nvidia clearml groq "
    "cohere mistral together deepseek openrouter pinecone roboflow github"
)
# Before `token`, these say that it is a piece of text.
_TEXT_WORDS = _words(
    "eos bos pad padding unk sep cls mask stop start end eot eod eol sos blank special placeholder "
    "initializer image img video audio class instance trigger modifier think per max min num n first last "
    "next top task language lang newline assistant prompt response answer text"
)
# Before `key`, `token` or `pass`, these say that it is about data or a model.
_DATA_WORDS = _TEXT_WORDS | _words(
    "sort group partition primary foreign join index cache label input output target source "
    "question content column feature metric data dataset json config state model "
    "reward obs batch row hash range shard lookup dedup idempotency routing object public pub host meta "
    "forward backward single multi two second one low high band render compiler parameter tag recv exp run "
    "rng prng"
)
# These are about data before `key`, but before `token` or `pass` they say what it opens.
_PLACES = _words("source target host run model data dataset config group join primary cache object")
_BEFORE_SECRET_PHRASE = _words("pass seed recovery secret mnemonic backup wallet")
_SWITCH = _words("no ask without enable disable skip allow show print has is needs")
_SWITCH_OR_VALUE = _words("use with")  # --use_auth_token takes True or the token
# After a secret's word, these name the secret itself.
_FILLER = _words("value val string str text base b hex data plain raw hash json prod dev test old new")
# After a secret's word, these name something else.
_NON_SECRET_SUFFIXES = _words(
    "file files path dir folder name names env var url uri endpoint type mode method format column col "
    "field length len size count limit stdin fd command cmd prefix pattern user username provider class ref "
    "arn version server host port policy backend store manager ttl timeout ids cert"
)


def may_be_in(text: str) -> bool:
    """Whether the text may hold a secret's name.

    This quick test spares most command lines the full search.
    """
    text = text.lower()
    return any(map(text.__contains__, _STEMS)) or bool(_SHORT_STEM.search(text))


def likelihood_of(name: str) -> Likelihood:
    """How strongly a name suggests that its value is a secret."""
    name = name[-MAX_NAME:]
    # A name may be joined to the option that defines it: -Dapi.key.
    return (
        max(_likelihood(name), _likelihood(name[2:])) if name.startswith(("-D", "-P")) else _likelihood(name)
    )


@functools.lru_cache(maxsize=512)
def _likelihood(name: str) -> Likelihood:
    words = [part for word in _WORD.findall(name) for part in _parts(word.lower())]
    while len(words) > 1 and words[-1] in _FILLER and words[-2] not in ("key", "token", "pass"):
        words.pop()
    if not words:
        return Likelihood.NONE
    *before, last = words
    likelihood = _by_last_word(before[-1] if before else "", last, is_variable=name.isupper())
    if likelihood is None:
        return Likelihood.NONE if last in _NON_SECRET_SUFFIXES else _by_earlier_words(before, last)
    if before and before[0] in _SWITCH_OR_VALUE:
        return min(likelihood, Likelihood.LIKELY if last == "auth" else Likelihood.CERTAIN)
    return min(likelihood, Likelihood.LIKELY) if before and before[0] in _SWITCH else likelihood


def _parts(word: str) -> tuple[str, ...]:
    joined = word not in _ORDINARY and word not in _CERTAIN and _ENDING.fullmatch(word)
    return joined.groups() if joined else (word,)


def _by_last_word(previous: str, last: str, is_variable: bool) -> Likelihood | None:
    if last in _PASSWORDS or (last == "phrase" and previous in _BEFORE_SECRET_PHRASE):
        return Likelihood.PASSWORD
    if (last in ("key", "keys") and previous in _BEFORE_SECRET_KEY) or (previous, last) == ("access", "code"):
        return Likelihood.CERTAIN
    if last in ("token", "pass") and previous in _PLACES:
        return Likelihood.CERTAIN
    if last in ("key", "keys", "token", "tokens", "pass") and previous in _DATA_WORDS:
        if last in ("token", "pass"):
            return Likelihood.POSSIBLE if previous in _TEXT_WORDS else Likelihood.LIKELY
        return Likelihood.POSSIBLE if previous == "model" else Likelihood.NONE  # TAO's encrypts the model
    if last in _CERTAIN or (last == "key" and is_variable):
        return Likelihood.CERTAIN
    return Likelihood.LIKELY if last in _LIKELY else Likelihood.POSSIBLE if last in _POSSIBLE else None


def _by_earlier_words(words: list[str], last: str) -> Likelihood:
    """The likelihood where the telling word is not the last, as in `API_KEY_OPENAI` or `HF_TOKEN_WRITE`."""
    if last == "id":
        return Likelihood.POSSIBLE if "secret" in words or "session" in words else Likelihood.NONE
    for previous, word in zip(["", *words], words, strict=False):
        if word in _ONLY_SECRETS or (
            word in ("key", "token") and (previous in _BEFORE_SECRET_KEY or last in _FILLER)
        ):
            return Likelihood.LIKELY
    return Likelihood.POSSIBLE if {"key", "token", "auth", "pass"}.intersection(words) else Likelihood.NONE
