"""A JSON or YAML status file that the config describes."""

import functools
import os

from jobtop.config.metadata import CustomFormat
from jobtop.metadata import dates, files, heartbeats, liveness, owners
from jobtop.metadata.context import ScanContext
from jobtop.metadata.document import Document, Key
from jobtop.metadata.format import Edit, Format, Judgement, Log, Reading


def described(rules: CustomFormat) -> Format:
    return Format(rules.name, rules.glob, functools.partial(_read, rules))


def _read(rules: CustomFormat, path: str, context: ScanContext) -> Reading:
    data, stat = files.read(path)
    document = Document(data, path)

    def word(key: str | None) -> str:
        return document.word(*_key(key, document)) if key else ""

    if not (status := word(rules.status_key)):
        raise files.UnreadableError(f"it has no `{rules.status_key}`")
    log = _log(path, word(rules.log_key), stat.st_uid)
    if not rules.is_running(status):
        return Reading(Judgement("finished", (f"its status is {status}",)), log=log)
    pid = liveness.parse_pid(word(rules.pid_key))
    host = word(rules.host_key)
    owner, suspected = owners.by_pid(context, path, stat, pid, host) if pid else (None, False)
    beat = _by_heartbeat(path, word(rules.heartbeat_key), stat.st_mtime, context)
    if owner and owner.verdict == "stale" and beat and beat.verdict == "live" and not (host or owner.owners):
        owner = owner._replace(verdict="unknown")  # the pid may be from a container that is out of sight
    judgement = _weigh(owner, beat, _by_log(log, context) if log else None)
    if owner and suspected and judgement.verdict == "stale":
        judgement = Judgement("unknown", tuple(dict.fromkeys((*owner.evidence, *judgement.evidence))))
    return Reading(judgement, (Edit(path, {_key(rules.status_key, document): rules.reset}),), log)


def _weigh(owner: Judgement | None, beat: Judgement | None, log: Judgement | None) -> Judgement:
    """Combine the judgements. The pid decides if it can, or else any sign of life outweighs any of death."""
    found = [sign for sign in (owner, beat, log) if sign]
    if not found:
        return Judgement("unknown", ("it names no pid, heartbeat or log by which to tell",))
    if not owner or owner.verdict == "unknown":
        # A heartbeat is `unknown` only when it may be a recent one.
        found.sort(key=lambda sign: (sign.verdict != "live", _is_silent(sign, beat), sign.verdict == "stale"))
    elif owner.verdict == "stale" and log and log.owners:
        found.reverse()  # a child has outlived the process that wrote its pid
    return found[0]._replace(evidence=tuple(line for sign in found for line in sign.evidence))


def _is_silent(sign: Judgement, beat: Judgement | None) -> bool:
    return sign.verdict == "unknown" and sign is not beat


def _by_heartbeat(path: str, text: str, written: float, context: ScanContext) -> Judgement | None:
    if not text:
        return None
    if beat := dates.moment(text, context.now + context.config.heartbeat_timeout):
        age = f"its last heartbeat was {context.ago(beat)}"
    else:
        age = f"its heartbeat is not a time, but the file was written {context.ago(written)}"
    judgement = heartbeats.by_heartbeat(context, path, beat or written, written)
    return judgement._replace(evidence=(age, *judgement.evidence))


def _by_log(log: Log, context: ScanContext) -> Judgement:
    end = liveness.log_end(context, log)
    if isinstance(end, str):
        return Judgement("unknown", (end,))
    if end.mark:
        return Judgement("stale", (end.evidence,))
    if context.is_recent(end.modified):
        return owners.in_use(context, log.path, end.stat, "the log") or Judgement("live", (end.evidence,))
    return Judgement("unknown", (end.evidence,))


def _log(path: str, name: str, uid: int) -> Log | None:
    """The log that a file names. Anyone can name any path, so a log elsewhere must have the file's owner."""
    if not name or not name.isprintable():
        return None
    folder = os.path.dirname(path)
    log = os.path.normpath(os.path.join(folder, name))
    return Log(log, folder) if files.is_inside(log, folder) else Log(log, "/", uid)


def _key(dotted: str, document: Document) -> Key:
    return (dotted,) if dotted in document.values else tuple(dotted.split("."))
