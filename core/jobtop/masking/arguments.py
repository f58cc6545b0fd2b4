"""Finds the secrets that are arguments of their own: after an option, a subcommand or a setting's name."""

import re
from collections.abc import Iterator, Sequence

from jobtop.masking.names import likelihood_of
from jobtop.masking.shell import OPERATORS
from jobtop.masking.values import MASK, Likelihood, Span, is_plain, is_secret
from jobtop.patterns import pattern

# One letter means something else to each program, so these have to be listed.
#   -p    the option takes a secret, as the next argument or joined to it
#   -p+   only joined to it
#   -u:   it takes a user and a password, with this character between them
#   set2  the second argument after this word is a secret
_USAGES = {
    "mysql mysqldump mysqladmin mysqlimport mysqlsh mysqlcheck mysqlshow mysqlpump mysqlbinlog mysqlslap "
    "mariadb mariadb-dump mariadb-admin xtrabackup": "-p+ password1",
    "7z 7za 7zr 7zz rar unrar": "-p+ -hp+",
    "sshpass mongo mongosh mongodump mongorestore mongoexport mongoimport mongostat cqlsh beeline "
    "cypher-shell twine useradd usermod rdesktop mydumper myloader mycli rabbitmqadmin ncftpget": "-p",
    "sqlcmd bcp osql tsql ipmitool mosquitto_pub mosquitto_sub zip unzip": "-P",
    "redis-cli redis-benchmark valkey-cli keydb-cli": "-a",
    "ldapsearch ldapadd ldapmodify ldapdelete ldapwhoami ldappasswd vsql": "-w",
    "snmpwalk snmpget snmpset snmpbulkwalk": "-c -A -X",
    "tao tao-converter tao-deploy tlt tlt-converter tlt-train tlt-export tlt-evaluate tlt-infer tlt-prune": (
        "-k --key"
    ),
    "openssl": "-k -K passwd1",
    "ssh-keygen": "-N -P",
    "influx k3s": "-t",
    "ab": "-A: -P:",
    "xfreerdp wlfreerdp": "/p:",
    "iinit": "iinit1",
    "curl": "-u: -U: --user: --proxy-user: -E: --cert: -b=",
    "http https xh etcdctl": "-a: --user:",
    "lftp": "-u,",
    "smbclient smbget rpcclient": "-U% --user%",
    "sqlplus sqlldr expdp impdp rman": "/",
    "wandb swanlab vault bao huggingface-cli hf": "login1",
    "ngrok": "authtoken1 add-authtoken1 add-api-key1",
    "rabbitmqctl": "add_user2 change_password2 authenticate_user2",
    "mc mcli": "set4 add4",
    "rclone": "obscure1 pass1",
    "htpasswd": "-b3 -bc3 -cb3 -bB3 -Bb3 -Bbc3 -nb2 -bn2 -nbB2 -Bbn2",
    "wpa_passphrase": "wpa_passphrase2",
    "gh": "-b --body",
    # These use -p or -k for something else, and often follow one of the above.
    "scp sftp rsync mkdir cp tar sort pytest gunicorn squeue sinfo ps psql journalctl ncu": "",
}
# So do these, up to the command that they start.
_LAUNCHERS = frozenset({"ssh", "timeout", "sbatch", "srun", "salloc", "systemd-run"})
_PROGRAMS = {name: frozenset(usage.split()) for names, usage in _USAGES.items() for name in names.split()}
_LOGIN = frozenset({"-p", "-t", "-k"})  # of any `PROGRAM login`
_TAO_TASKS = frozenset({"train", "evaluate", "export", "prune", "inference"})  # in its containers, with -k
_SETTERS = frozenset({"set", "config", "configure", "setenv", "--setenv", "-genv", "-env", "-setenv"})
_SETTINGS_FOLLOW = pattern(r"--([\w-]+[_-])?(opts|options|overrides?|param(eter)?s?|set)")
_PASS_VARIABLES = frozenset({"-e", "-x", "--env", "--build-arg"})  # by name, with no value
_KEY_OPTIONS = frozenset({"-k", "-K", "--key", "-t", "-b", "--body"})  # the rest of _USAGES take passwords
_USERS = frozenset({"-u", "-U", "--user", "--username"})
_NAME_OPTIONS = frozenset({"--name", "-u", "--user", "-h", "--host"})  # `--name mysql` starts no mysql
_WRITERS = frozenset({"echo", "printf"})
_READERS = frozenset({"login", "chpasswd", "passwd", "kinit", "smbpasswd", "vncpasswd", "cryptsetup"})
_TRIGGER_WORDS = frozenset(
    {name for name, usage in _PROGRAMS.items() if usage}
    | {"-p", "-P", "-k", "-S", "--from-literal", "create"}
    | _READERS
    | _USERS - {"-u"}
)
_TO_SPACES = str.maketrans(dict.fromkeys("\0/=;&|()`'\"\\", " "))
_OPTION = pattern(r"--?[A-Za-z][\w.-]*")
_NEXT_OPTION = pattern(r"--.*|-[A-Za-z]{1,2}|-[a-z_-]+|\d?[<>].*", re.DOTALL)
_LONG_OPTION = pattern(r"--([a-z\d][a-z\d_.-]*(=.*)?)?", re.DOTALL)
_TAKES_SEVERAL = pattern(r"(?i).*(?:(?P<plural>keys|tokens|passwords|secrets)|key|auth)")
_VERSION_CHARACTERS = "0123456789.-_"
_LONG = pattern(r"-(pass(word|in|out)?|key[a-z]*|kdf|t[a-z-]+)(=.*)?")  # no letter with a value joined to it
_PORTS = pattern(r"[\d.]+(:[\d.]+)+(/\w+)?")
_SETTING = pattern(r"(?://[\w./-]+:)?[\w.-]+:?")

Found = Iterator[tuple[int, Span]]


def may_be_in(text: str) -> bool:
    """Whether the text may hold such a secret. This quick test spares most command lines the full search."""
    words = [word.rstrip(_VERSION_CHARACTERS) for word in text.translate(_TO_SPACES).split()]
    return "-login" in text or not _TRIGGER_WORDS.isdisjoint(words)


def secrets(words: Sequence[str]) -> Found:
    """The secrets among the words, each as the index of its word and a span within it."""
    ends = [number for number, word in enumerate(words) if word in OPERATORS]
    before = range(0)
    for start, end in zip([-1, *ends], [*ends, len(words)], strict=True):
        command = range(start + 1, end)
        found = list(_by_program(words, command))
        yield from found
        yield from _named(words, command, {number for number, _ in found})
        if start >= 0 and words[start] == "|":
            yield from _piped(words, before, command)
        elif start >= 0 and words[start] == "<<<" and command and _reads_secret(words, before):
            yield from _span_if_secret(words, command[0], Likelihood.CERTAIN)
        yield from _saved(words, command)
        before = command


def _span_if_secret(words: Sequence[str], number: int, likelihood: Likelihood, start: int = 0) -> Found:
    if is_secret(words[number][start:], likelihood):
        yield number, (start, len(words[number]))


def _named(words: Sequence[str], command: range, hidden: set[int]) -> Found:
    """The secrets after a name: `--token X`, `config set token X` and `--name db-password --value X`."""
    sets = in_settings = has_secret_name = False
    for number in command[1:]:
        name, value = words[number - 1].rpartition("=")[2], words[number]
        earlier = words[number - 2] if number - 2 in command else ""
        sets = sets or name in _SETTERS or name == "machine"  # a line of .netrc
        sets = sets or name.rpartition("/")[2] == "papermill"  # -p NAME VALUE
        in_settings = bool(_SETTINGS_FOLLOW.fullmatch(name)) if name.startswith("-") else in_settings
        likelihood = (
            likelihood_of(name) if _SETTING.fullmatch(name) and number - 1 not in hidden else Likelihood.NONE
        )
        has_secret_name = has_secret_name or (likelihood >= Likelihood.CERTAIN and not name.startswith("-"))
        if value.startswith("--from-literal=") or name == "--from-literal":
            yield from _span_if_secret(
                words,
                number,
                Likelihood.CERTAIN if has_secret_name else Likelihood.NONE,
                _literal_start(value),
            )
        elif name == "--value" and has_secret_name:
            yield from _span_if_secret(words, number, Likelihood.CERTAIN)
        elif not likelihood or not _may_be_value(value, name, likelihood):
            continue
        elif _OPTION.fullmatch(name):
            yield from _span_if_secret(words, number, likelihood)
            yield from _further_values(words, range(number, command.stop), name, likelihood)
        elif name == words[number - 1] and not _NEXT_OPTION.fullmatch(value):
            most = _most_after_setting(name, earlier, (sets or in_settings) and value not in _SETTERS)
            yield from _span_if_secret(words, number, min(likelihood, most))


def _may_be_value(word: str, name: str, likelihood: Likelihood) -> bool:
    """Whether the word after a name may be its value, and not the next option."""
    if word.lower() in ("bearer", "basic"):
        return likelihood == Likelihood.PASSWORD
    if likelihood < Likelihood.CERTAIN or not _NEXT_OPTION.fullmatch(word):
        return not _NEXT_OPTION.fullmatch(word)
    if word.startswith("--"):
        option = word.partition("=")[0]
        return not (_LONG_OPTION.fullmatch(word) or (_OPTION.fullmatch(option) and is_plain(option)))
    if word.startswith("-"):  # a long option has one dash only where the name has, as in `-auth -nolisten`
        return len(word) > 2 and (likelihood == Likelihood.PASSWORD or name.startswith("--"))
    return True


def _further_values(words: Sequence[str], values: range, option: str, likelihood: Likelihood) -> Found:
    """The secrets after an option's first value, as in `--api-key A B` or `--password = A`."""
    first, several = words[values[0]], _TAKES_SEVERAL.fullmatch(option)
    if first == "=" and len(values) > 1:
        yield from _span_if_secret(words, values[1], likelihood)
    elif several and likelihood >= Likelihood.CERTAIN and (first == MASK or is_secret(first, likelihood)):
        for number in values[1:]:
            word = words[number]
            if word.startswith(("-", "<", ">")):
                return
            if several["plural"] or (len(first) > 3 and word.startswith(first[:3])):
                yield from _span_if_secret(words, number, likelihood)
            elif "/" not in word and "=" not in word.rstrip("=") and is_secret(word, Likelihood.LIKELY):
                yield number, (0, len(word))
            elif word != MASK:  # an operand, such as a model or a command
                return


def _most_after_setting(name: str, earlier: str, sets: bool) -> Likelihood:
    """The most that a name with no dash says about the next word. `earlier` is the word before the name."""
    if earlier in _PASS_VARIABLES:  # docker run -e TOKEN image
        return Likelihood.NONE
    if sets or (name.isupper() and "." in name):  # the latter is a setting of yacs
        return Likelihood.PASSWORD
    if earlier.startswith("-") and earlier not in _SETTERS:  # the name may be only that option's value
        return Likelihood.NONE if name.isalpha() else Likelihood.POSSIBLE
    is_subcommand = name.islower() and name.isalpha() and name not in ("password", "requirepass")
    return Likelihood.POSSIBLE if is_subcommand else Likelihood.LIKELY


def _literal_start(word: str) -> int:
    return word.find("=", len("--from-literal=") * word.startswith("--from-literal=")) + 1


def _by_program(words: Sequence[str], command: range) -> Found:
    seen: set[str] = set()
    awaited = 0  # which of the operands to come is the secret
    for number, usage in zip(command, _usages(words, command), strict=True):
        word = words[number]
        if usage is None:
            yield from _by_convention(words, number, command, seen)
        elif word.startswith(("-", "/p:")):
            yield from _option(words, number, command, usage)
        elif "/" in usage and (login := re.match(r"(?:userid=)?\w+/([^@/]+)(?:@|$)", word)):
            yield from ((number, login.span(1)),) if is_secret(login[1], Likelihood.CERTAIN) else ()
        elif awaited and (awaited := awaited - 1) == 0:
            is_host = words[number - 1] in ("--host", "-address") or "://" in word or "=" in word.rstrip("=")
            awaited = int(is_host)
            yield from _span_if_secret(words, number, Likelihood.NONE if is_host else Likelihood.CERTAIN)
        elif words[number - 1] == "login" and "." not in word:
            yield from _span_if_secret(words, number, Likelihood.POSSIBLE)
        awaited = next((n for n in (1, 2, 3, 4) if f"{word[:32]}{n}" in usage), awaited) if usage else 0
        seen.add(word)


def _usages(words: Sequence[str], command: range) -> Iterator[frozenset[str] | None]:
    """The `_USAGES` entry for each word: that of the last known program, since `sudo` may come first."""
    usage, in_launcher = None, False
    for number in command:
        word, before = words[number], words[number - 1] if number - 1 in command else ""
        program = "" if before in _NAME_OPTIONS else _program(word, is_first=usage is None)
        if program in _PROGRAMS or program in _LAUNCHERS:
            usage, in_launcher = _PROGRAMS.get(program, frozenset()), program in _LAUNCHERS
        elif in_launcher and not word.startswith("-") and not before.startswith("-"):
            usage, in_launcher = None, False
            if word == "login" and before not in _LAUNCHERS:  # not a host of that name
                usage = _LOGIN
        elif word == "login" and before and not in_launcher:
            usage = (usage or frozenset()) | _LOGIN
        yield usage


def _program(word: str, is_first: bool) -> str:
    """The program that a word names, or "".

    `/var/lib/mysql` is a folder, and `--wrap=mysql` is the start of a script.
    """
    folder, _, name = word.rpartition("=")[2].rpartition("/")
    unversioned = name.rstrip(_VERSION_CHARACTERS)
    if len(unversioned) >= 5 and _PROGRAMS.get(unversioned):  # mysql8, but not gh200
        name = unversioned
    may_run = is_first and not folder.startswith(("/var", "/etc", "/run"))
    return name if may_run or not folder or folder.endswith(("bin", ".")) else ""


def _option(words: Sequence[str], number: int, command: range, usage: frozenset[str]) -> Found:
    word = words[number]
    for entry in usage:
        has_mark = entry.startswith("-") and entry[-1] in "+:,%="
        option, mark = (entry[:-1], entry[-1]) if has_mark else (entry, "")
        is_short = not option.startswith("--")
        ends_group = mark == ":" and is_short and re.fullmatch(rf"-[fsSLkvi]+{option[1:]}", word)  # curl -su
        if word == option or ends_group:
            place, start = number + 1, 0
            if mark == "+" or place not in command or words[place].startswith("--"):
                continue
        elif word.startswith(option if is_short else f"{option}=") and (mark or not _LONG.fullmatch(word)):
            place, start = number, len(option) + word.startswith("=", len(option))
        else:
            continue
        if mark not in ("", "+"):
            user, _, password = words[place][start:].partition(mark)
            if is_secret(
                user, Likelihood.LIKELY if words[place].endswith(mark) else Likelihood.POSSIBLE
            ):  # a token
                yield place, (start, start + len(user))
            start = len(words[place]) - len(password)
        if not _PORTS.fullmatch(words[place]):
            likelihood = Likelihood.CERTAIN if option in _KEY_OPTIONS else Likelihood.PASSWORD
            yield from _span_if_secret(words, place, likelihood, start)


def _by_convention(words: Sequence[str], number: int, command: range, seen: set[str]) -> Found:
    """The secrets of an unlisted program: `-p` beside a user is a password, and `-k` may be a key."""
    option, value = words[number - 1] if number - 1 in command else "", words[number]
    if value.startswith("-") or _PORTS.fullmatch(value):
        return
    if option == "-k" and seen & _TAO_TASKS and _may_be_tao(words[max(0, number - 40) : number + 40]):
        yield from _span_if_secret(words, number, Likelihood.CERTAIN)
    elif option == "-k" or (option in ("-p", "-P") and seen & _USERS):
        yield from _span_if_secret(words, number, Likelihood.LIKELY)
    elif option in ("-p", "-P"):
        yield from _span_if_secret(words, number, Likelihood.POSSIBLE)
    elif (option in _USERS or option.endswith("-login")) and ":" in value:
        yield from _span_if_secret(words, number, Likelihood.LIKELY, value.find(":") + 1)


def _may_be_tao(words: Sequence[str]) -> bool:
    """Whether this may be a command of NVIDIA TAO.

    Its commands are named for their networks, and take a spec with -e. A plain script is not one.
    """
    return "-e" in words or not any(word.endswith(".py") for word in words)


def _piped(words: Sequence[str], writer: range, reader: range) -> Found:
    """The secrets piped to a program that reads one, as in `echo X | docker login --password-stdin`."""
    start = next((number for number in writer if words[number] in _WRITERS), None)
    if start is not None and _reads_secret(words, reader):
        for number in range(start + 1, writer.stop):
            if not re.fullmatch(r"-[neE]+|%s\\n", words[number]):
                yield from _span_if_secret(words, number, Likelihood.CERTAIN)


def _saved(words: Sequence[str], command: range) -> Found:
    """The secret written to a file that is named for one, as in `echo X > ~/.token`."""
    saves = len(command) >= 4 and words[command[0]] in _WRITERS and words[command[-2]] in (">", ">>")
    if saves and likelihood_of(words[command[-1]]) >= Likelihood.LIKELY:
        yield from _span_if_secret(words, command[-3], Likelihood.LIKELY)


def _reads_secret(words: Sequence[str], command: range) -> bool:
    present = {words[number] for number in command}
    options = (re.sub(r"-(stdin|fd)$", "", word) for word in present if word.startswith("--"))
    return (
        bool(present & _READERS)
        or {"sudo", "-S"} <= present
        or any(likelihood_of(option) >= Likelihood.CERTAIN for option in options)
    )
