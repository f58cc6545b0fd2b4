"""The `[metadata]` table."""

from typing import Annotated

from msgspec import Meta

from jobtop.config.values import Section


class MetadataConfig(Section, frozen=True):
    paths: Annotated[tuple[str, ...], Meta(description="Folders to watch for job metadata files.")] = ()
