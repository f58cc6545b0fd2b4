"""Gives each metadata file its verdict."""

import os
import time
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from jobtop.config.metadata import MetadataConfig
from jobtop.errors import BadInputError
from jobtop.masking import mask_text
from jobtop.metadata import files, formats
from jobtop.metadata.context import ScanContext
from jobtop.metadata.format import Judgement, Reading
from jobtop.metadata.formats import custom
from jobtop.metadata.stores import database, journal_lock, recognition, verdicts
from jobtop.metadata.walk import Folder, Walker
from jobtop.sample.tick import MetadataFile, Verdict
from jobtop.text import printable

URGENCY: tuple[Verdict, ...] = ("stale", "blocked", "unknown", "unreadable", "live", "finished")
# MLflow and Sacred rewrite their files in place, so one that was just written may be torn for a moment.
JUST_WRITTEN, REWRITE_PAUSE = 2, 0.1
MAX_EVIDENCE = 400  # it quotes the file


class Scanner:
    """Finds metadata files and judges them, with the built-in formats and those of the config."""

    def __init__(self, config: MetadataConfig) -> None:
        self._formats = (*map(custom.described, config.formats), *formats.built_in())
        self.walker = Walker(self._formats)

    def read(self, path: str, context: ScanContext) -> tuple[str, Reading] | None:
        """The first format that claims a file, and what it says. None if there is none, or no such file."""
        if store := _read_store(path, context):
            return store[0], showable(store[1])
        unreadable = None
        for format in self._formats:
            try:
                if format.matches(path) and (reading := format.read(path, context)):
                    return format.name, showable(reading)
            except (OSError, files.UnreadableError) as error:
                reading = Reading(
                    Judgement("unreadable", (files.cause(error),)), unread=files.hides_content(error)
                )
                unreadable = unreadable or (format.name, showable(reading))
        return unreadable if unreadable and not files.is_missing(path) else None

    def judge(self, paths: Iterable[str], context: ScanContext) -> Iterator[MetadataFile]:
        torn = []
        for file in self._judge_once(paths, context):
            if file.verdict == "unreadable" and (files.modified(file.path) or 0) > time.time() - JUST_WRITTEN:
                torn.append(file.path)
            else:
                yield file
        if torn:
            time.sleep(REWRITE_PAUSE)
            yield from self._judge_once(torn, context)

    def folders(self, root: str, quick: bool = False) -> Iterator[Folder]:
        """The folders under a path from `files.locate`, which may be a file.

        Raises BadInputError if it is unreadable.
        """
        try:
            os.lstat(root)
            if os.path.isdir(root):
                os.scandir(root).close()
                return self.walker.walk(root, quick)
        except OSError as error:
            raise BadInputError(f"{root}: {files.cause(error)}") from None
        if not (self.walker.fits(root) or recognition.format_of(root)):
            if os.path.exists(root) and not os.access(root, os.R_OK):
                raise BadInputError(f"{root}: permission denied")
            raise unknown_format(root)
        return iter([Folder(os.path.dirname(root), [root])])

    def _judge_once(self, paths: Iterable[str], context: ScanContext) -> Iterator[MetadataFile]:
        for path in paths:
            if found := self.read(path, context):
                yield MetadataFile(path, found[0], *found[1].judgement, unread=found[1].unread)


def _read_store(path: str, context: ScanContext) -> tuple[str, Reading] | None:
    """What a store, or the lock of one, says. None for any other file."""
    format = journal_lock.FORMAT if journal_lock.is_lock(path) else recognition.format_of(path)
    if format is None:
        return None
    try:
        if format == journal_lock.FORMAT:
            return format, Reading(journal_lock.judge(path, context))
        return format, Reading(verdicts.summary(verdicts.judge_runs(path, format, context)))
    except database.BusyError as error:
        return format, Reading(Judgement("unknown", (str(error),)))
    except (OSError, files.UnreadableError) as error:
        reading = Reading(Judgement("unreadable", (files.cause(error),)), unread=True)
        return None if files.is_missing(path) else (format, reading)


def unread_folder(path: str, cause: str) -> MetadataFile:
    return MetadataFile(path, "folder", "unreadable", (cause,), unread=True)


def most_urgent_first(found: Iterable[MetadataFile]) -> tuple[MetadataFile, ...]:
    return tuple(sorted(found, key=lambda file: (URGENCY.index(file.verdict), file.path)))


def json_safe(file: MetadataFile) -> MetadataFile:
    """The file with a path that a snapshot's JSON can hold, which one that is not UTF-8 is not."""
    path = os.fsencode(file.path).decode(errors="replace")
    if path == file.path:
        return file
    return replace(file, path=path, evidence=(*file.evidence, "its name is not UTF-8: use `jobtop reset`"))


def unknown_format(path: str) -> BadInputError:
    return BadInputError(
        f"{path}: not a metadata file that jobtop knows; describe it under [[metadata.formats]] in the config"
    )


def showable(reading: Reading) -> Reading:
    evidence = tuple(
        printable(mask_text(line[: 2 * MAX_EVIDENCE])[:MAX_EVIDENCE]) for line in reading.judgement.evidence
    )
    return reading._replace(judgement=reading.judgement._replace(evidence=evidence))
