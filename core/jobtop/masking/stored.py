"""Masks what an earlier jobtop read: the samples of a recording, and the snapshots of another host."""

import functools

from msgspec.structs import replace

from jobtop.masking import mask, mask_tags, mask_text
from jobtop.sample.process import Launch, ProcessSample
from jobtop.sample.tick import MetadataFile, Sample
from jobtop.snapshot import Snapshot

# A recording repeats its commands in sample after sample.
_command = functools.lru_cache(maxsize=4096)(mask)


def masked_sample(sample: Sample) -> Sample:
    return replace(
        sample,
        changed=tuple([_process(process) for process in sample.changed]),
        oom_kills=tuple([replace(kill, name=mask_text(kill.name)) for kill in sample.oom_kills]),
        metadata=tuple(map(_file, sample.metadata)),
    )


def masked_snapshot(snapshot: Snapshot) -> Snapshot:
    return replace(
        snapshot,
        processes=tuple(
            [replace(p, name=mask_text(p.name), command=_command(p.command)) for p in snapshot.processes]
        ),
        jobs=tuple([replace(job, name=mask_text(job.name)) for job in snapshot.jobs]),
        metadata=tuple(map(_file, snapshot.metadata)),
    )


def _process(process: ProcessSample) -> ProcessSample:
    name, launch = mask_text(process.name), _launch(process.launch)
    return (
        process
        if name == process.name and launch is process.launch
        else replace(process, name=name, launch=launch)
    )


def _launch(launch: Launch) -> Launch:
    """The launch, masked.

    It is the same object if it holds no secret, which is how a recording marks an unchanged launch.
    """
    command, tags = _command(launch.command), launch.tags and mask_tags(launch.tags)
    return (
        launch
        if (command, tags) == (launch.command, launch.tags)
        else replace(launch, command=command, tags=tags)
    )


def _file(file: MetadataFile) -> MetadataFile:
    return replace(file, evidence=tuple(map(mask_text, file.evidence)))
