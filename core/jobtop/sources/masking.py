"""Hides the secrets in a command line, as it is read, so that nothing later can print or store them."""

import re
from collections.abc import Sequence

MASK = "***"

# The name must end in one of these, so that --tokenizer, --max-tokens and --key-file stay readable.
_ENDING = (
    r"(?:token|secret|passw(?:or)?d|passphrase|(?<![a-z])pass|[_-]pwd|credentials?|authorization|(?<![a-z])auth"
    r"|(?:api|access|secret|private|auth|license|wandb|account)[_.-]?key)"
)
# In a model's options a token is a piece of text.
_NOT_SECRET = re.compile(
    r"(?:eos|bos|pad|unk|sep|cls|mask|stop|start|end|per|max|no)[_-](?:token|auth)$", re.I
)
_VALUE = r"""(?:(?:bearer|basic|token)\s+)?("[^"]*"|'[^']*'|[^\s"'&]+)"""
_HINT = re.compile(r"token|secret|pass|pwd|credential|auth|key|://|hf_|gh[pos]_|sk-")
_FLAG = re.compile(rf"--?[\w.-]{{0,64}}?{_ENDING}", re.I)
_ASSIGNMENT = re.compile(rf"((?:--?)?[\w.-]{{0,64}}?{_ENDING})=", re.I)
_INSIDE = re.compile(
    rf"""(?<![\w.-])(?:([\w.-]{{0,64}}?{_ENDING})["']?(?:=|:\s+|(?<=["']):|(?<=ion):)"""
    rf"""|(--?[\w.-]{{0,64}}?{_ENDING})\s+(?!-)){_VALUE}""",
    re.I,
)
_SCRIPT_FLAG = re.compile(r"-[a-z]*c")  # what follows is a whole command line
_URL_PASSWORD = re.compile(r"(://[^\s/:@]{0,256}:)[^\s/]{1,1024}@")
_KNOWN_TOKEN = re.compile(
    r"\b(hf_|gh[pos]_|sk-)(?=[\w-]*[A-Z0-9])(?:[A-Za-z0-9]{30,}|(?:proj|ant)-[\w-]{30,})"
)


def mask(command: Sequence[str]) -> tuple[str, ...]:
    """Covers `--token=X`, `--token X`, `API_KEY=X`, URL passwords, and the same inside `sh -c '...'`."""
    if not _HINT.search(" ".join(command).casefold()):  # 8 times as fast as re.I
        return tuple(command)
    masked = []
    for before, argument in zip(["", *command], command, strict=False):
        name = _ASSIGNMENT.match(argument)
        if _FLAG.fullmatch(before) and not _NOT_SECRET.search(before) and not argument.startswith("--"):
            masked.append(MASK)
        elif name and not _NOT_SECRET.search(name[1]) and not _SCRIPT_FLAG.fullmatch(before):
            masked.append(name[0] + MASK)
        else:
            text = _URL_PASSWORD.sub(rf"\1{MASK}@", _INSIDE.sub(_mask_value, argument))
            masked.append(_KNOWN_TOKEN.sub(rf"\1{MASK}", text))
    return tuple(masked)


def _mask_value(match: re.Match[str]) -> str:
    if _NOT_SECRET.search(match[1] or match[2]):
        return match[0]
    return match.string[match.start() : match.start(3)] + MASK
