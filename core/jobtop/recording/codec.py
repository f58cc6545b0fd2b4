"""Encodes samples in chains: one that lists every process, then deltas, as one deflate stream."""

import zlib
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from jobtop.masking.stored import masked_sample
from jobtop.recording.format import CHAIN, to_json
from jobtop.sample.process import ProcessSample
from jobtop.sample.tick import Sample
from jobtop.units import MIB

MAX_SAMPLE = 256 * MIB  # as JSON; 100,000 processes take a quarter of that
_RAW_DEFLATE = -zlib.MAX_WBITS
_SAME_LAUNCH = ProcessSample(0, 0.0, 0, "", "idle").launch  # the default, which the encoder leaves out
_decoder = msgspec.json.Decoder(Sample)


class Row(NamedTuple):
    clock: float
    step: int  # its place in its chain
    crc: int
    data: bytes


class Processes:
    """The processes that a series of samples adds up to."""

    def __init__(self) -> None:
        self.by_pid: dict[int, ProcessSample] = {}

    def follow(self, sample: Sample) -> Sample:
        for pid in sample.ended:
            self.by_pid.pop(pid, None)
        self.by_pid.update({process.pid: process for process in sample.changed})
        return sample

    def whole(self, sample: Sample) -> Sample:
        """The sample that was followed last, as if it were the first."""
        return replace(sample, changed=tuple(self.by_pid.values()), ended=())

    def step_to(self, whole: Sample) -> Sample:
        """The delta from here to a sample that lists every process. It is not followed yet."""
        known, starts = self.by_pid, {process.pid: process.start_time for process in whole.changed}
        return replace(
            whole,
            changed=tuple([p for p in whole.changed if p != known.get(p.pid)]),
            ended=tuple([pid for pid, p in known.items() if starts.get(pid) != p.start_time]),
        )


class Encoder:
    def __init__(self) -> None:
        self.processes = Processes()
        self._count = 0

    def encode(self, sample: Sample) -> Row:
        step, self._count = self._count % CHAIN, self._count + 1
        if step:
            stored = replace(sample, changed=tuple([self._brief(p) for p in sample.changed]))
            self.processes.follow(sample)
        else:
            stored = self.processes.whole(self.processes.follow(sample))
            self._stream = zlib.compressobj(1, wbits=_RAW_DEFLATE)
        data = self._stream.compress(to_json(stored)) + self._stream.flush(zlib.Z_SYNC_FLUSH)
        return Row(sample.clock, step, zlib.crc32(data), data)

    def _brief(self, process: ProcessSample) -> ProcessSample:
        before = self.processes.by_pid.get(process.pid)
        if before and before.launch == process.launch and before.start_time == process.start_time:
            return replace(process, launch=_SAME_LAUNCH)
        return process


def decode(rows: Iterable[Row], after: float) -> Iterator[tuple[Sample, bool]]:
    """The samples later than `after`, each with whether it lists every process. The first one does."""
    processes, stream, expected, started = Processes(), zlib.decompressobj(_RAW_DEFLATE), 0, False
    for row in rows:
        if row.step == 0:
            processes, stream = Processes(), zlib.decompressobj(_RAW_DEFLATE)
        if row.step not in {0, expected} or zlib.crc32(row.data) != row.crc:
            raise zlib.error("the chain is broken")
        sample = masked_sample(_decoder.decode(stream.decompress(row.data, MAX_SAMPLE)))
        expected = row.step + 1
        changed = tuple([_with_launch(p, processes.by_pid.get(p.pid)) for p in sample.changed])
        sample = processes.follow(replace(sample, changed=changed))
        if row.clock > after:
            yield (sample, row.step == 0) if started else (processes.whole(sample), True)
            started = True


def _with_launch(process: ProcessSample, before: ProcessSample | None) -> ProcessSample:
    if before and process.launch is _SAME_LAUNCH and before.start_time == process.start_time:
        return replace(process, launch=before.launch)
    return process
