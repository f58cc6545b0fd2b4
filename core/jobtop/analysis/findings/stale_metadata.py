"""Finds metadata files that say that a job is running when it is over, or can never end."""

import re
import shlex
from collections.abc import Iterator

from jobtop.analysis.findings.rule import Rule, RuleContext
from jobtop.sample.tick import MetadataFile
from jobtop.snapshot import Finding
from jobtop.text import counted

MAX_LISTED = 10  # an old store can hold thousands
_LONG_ID = re.compile(r"([0-9a-f]{8})[0-9a-f-]{24,}")


class StaleMetadata(Rule):
    kind = "stale-metadata"
    _files: tuple[MetadataFile, ...] = ()
    _findings: tuple[Finding, ...] = ()
    _stale_paths: tuple[str, ...] = ()  # the latest to turn stale first

    def check(self, context: RuleContext) -> tuple[Finding, ...]:
        if context.sample.metadata is not self._files:
            self._files = context.sample.metadata
            self._findings = (*self._blocked(), *self._stale())
        return self._findings

    def lacks_history(self, context: RuleContext) -> bool:
        return any(file.unread for file in context.sample.metadata)

    def _blocked(self) -> Iterator[Finding]:
        for file in (file for file in self._files if file.verdict == "blocked"):
            yield Finding(
                self.kind,
                (),
                f"{_name(file)} is blocked: {file.evidence[0]}",
                id=f"{self.kind}:{file.path}",
                evidence=(file.path, *file.evidence),
                remedy="No edit of the file will help; make the calls above.",
            )

    def _stale(self) -> Iterator[Finding]:
        stale = [file for file in self._files if file.verdict == "stale"]
        places = {path: place for place, path in enumerate(self._stale_paths)}
        stale.sort(key=lambda file: places.get(file.path, -1))
        self._stale_paths = tuple(file.path for file in stale)
        if not stale:
            return
        first = stale[0]
        summary, evidence = f"{_name(first)} is stale: {first.evidence[0]}", (first.path, *first.evidence)
        if len(stale) > 1:
            summary = f"{counted(len(stale), 'metadata file')} say that a job is running, but it is over"
            evidence = tuple(f"{file.path}: {file.evidence[0]}" for file in stale[:MAX_LISTED])
        yield Finding(
            self.kind,
            (),
            summary,
            id=self.kind,
            evidence=evidence,
            remedy=f"jobtop reset {shlex.quote(first.path) if len(stale) == 1 else 'FILE'}",
            action="reset",
            subjects=self._stale_paths,
        )


def _name(file: MetadataFile) -> str:
    """A short name for the file, with its folder, since the files of a format often share a name."""
    return _LONG_ID.sub(r"\1", "/".join(file.path.split("/")[-2:]))
