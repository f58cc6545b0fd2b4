"""Reads the 64-bit ELF files that a process has loaded, from its memory.

The files on disk will not do: an upgrade replaces them under a job that runs for days.
"""

import os
import struct
from collections.abc import Iterator
from typing import NamedTuple

PAGE = os.sysconf("SC_PAGE_SIZE")
X86_64 = 62
MAX_CHAIN = 1000  # of a hash bucket, which the process may have forged

_MAGIC = b"\x7fELF\x02\x01"  # 64-bit, little-endian
_PT_LOAD, _PT_DYNAMIC = 1, 2
_DT_STRTAB, _DT_SYMTAB, _DT_GNU_HASH = 5, 6, 0x6FFFFEF5


class Mapping(NamedTuple):
    start: int
    end: int
    mode: str
    offset: int
    path: str

    @property
    def name(self) -> str:
        return os.path.basename(self.path).removesuffix(" (deleted)")


class Memory:
    """One address space. It never becomes that of another program or process, even after an exec."""

    def __init__(self, folder: str, mode: int = os.O_RDONLY) -> None:
        self.descriptor = os.open(f"{folder}/mem", mode)
        try:
            with open(f"{folder}/maps", errors="replace") as lines:
                self.mappings = [_mapping(line) for line in lines]
        except OSError:
            self.close()
            raise

    def close(self) -> None:
        os.close(self.descriptor)

    def read(self, address: int, size: int) -> bytes:
        """Raises ProcessLookupError if the address space has gone, and ValueError for a bad address."""
        try:
            data = os.pread(self.descriptor, size, address)
        except (OSError, OverflowError):
            raise ValueError(f"nothing is mapped at {address:#x}") from None
        if size and not data:
            raise ProcessLookupError
        if len(data) < size:
            raise ValueError(f"too little is mapped at {address:#x}")
        return data

    def unpack(self, layout: str, address: int) -> tuple[int, ...]:
        return struct.unpack(layout, self.read(address, struct.calcsize(layout)))

    def number(self, code: str, address: int) -> int:
        return self.unpack(code, address)[0]

    def mapping_at(self, address: int) -> Mapping | None:
        return next((each for each in self.mappings if each.start <= address < each.end), None)

    def is_private_data(self, address: int) -> bool:
        mapping = self.mapping_at(address)
        return mapping is not None and mapping.mode == "rw-p"


def _mapping(line: str) -> Mapping:
    span, mode, offset, _, _, *path = line.rstrip("\n").split(maxsplit=5)
    start, _, end = span.partition("-")
    return Mapping(int(start, 16), int(end, 16), mode, int(offset, 16), "".join(path))


class _Segment(NamedTuple):
    kind: int
    flags: int
    offset: int
    address: int
    physical_address: int
    file_size: int
    size: int
    alignment: int


class Image:
    """A program or library, from the mapping of its first page. Raises ValueError if that is none."""

    def __init__(self, memory: Memory, first: Mapping) -> None:
        self._memory, self.name = memory, first.name
        if memory.read(first.start, len(_MAGIC)) != _MAGIC:
            raise ValueError(f"{first.name} is not a 64-bit ELF file")
        self.machine, table, count = memory.unpack("<18xH12xQ16xH", first.start)
        rows = struct.iter_unpack("<IIQQQQQQ", memory.read(first.start + table, 56 * count))
        segments = [_Segment(*row) for row in rows]
        self._loads = [segment for segment in segments if segment.kind == _PT_LOAD]
        dynamic = next((segment for segment in segments if segment.kind == _PT_DYNAMIC), None)
        if not (dynamic and self._loads):
            raise ValueError(f"{first.name} is not linked dynamically")
        self._bias = first.start - (self._loads[0].address & -PAGE)
        # A program that reads the file as data maps it too, but not as the loader does.
        for load in self._loads:
            mapping = memory.mapping_at(self._bias + load.address)
            if load.flags & 1 and not (mapping and "x" in mapping.mode):
                raise ValueError(f"{first.name} is mapped, but not loaded")
        entries = memory.read(self._bias + dynamic.address, min(dynamic.size, PAGE) & -16)
        self._tables = {
            tag: value if value >= first.start else value + self._bias  # most loaders have added it
            for tag, value in struct.iter_unpack("<QQ", entries)
        }

    def symbol(self, name: str) -> int | None:
        """The address of a symbol that it defines and exports."""
        if not self._tables.keys() >= {_DT_STRTAB, _DT_SYMTAB, _DT_GNU_HASH}:
            return None
        memory, table, wanted = self._memory, self._tables[_DT_GNU_HASH], name.encode()
        digest = 5381
        for byte in wanted:
            digest = (digest * 33 + byte) & 0xFFFFFFFF
        bucket_count, unhashed, filter_words = memory.unpack("<III", table)
        buckets = table + 16 + 8 * filter_words
        first = memory.number("<I", buckets + 4 * (digest % bucket_count)) if bucket_count else 0
        for index in range(first, first + MAX_CHAIN) if first else ():
            stored = memory.number("<I", buckets + 4 * (bucket_count + index - unhashed))
            if stored | 1 == digest | 1:
                text, section, value = memory.unpack("<I2xHQ", self._tables[_DT_SYMTAB] + 24 * index)
                if (
                    section
                    and memory.read(self._tables[_DT_STRTAB] + text, len(wanted) + 1) == wanted + b"\0"
                ):
                    return self._bias + value
            if stored & 1:
                break
        return None

    def unused_ends(self) -> Iterator[range]:
        """What lies between the end of a segment of data and the end of its last page."""
        for load in self._loads:
            end = load.address + load.size
            limit = end + -end % PAGE
            shared = any(other is not load and end <= other.address < limit for other in self._loads)
            if load.flags & 2 and not shared and self._memory.is_private_data(self._bias + end):
                yield range(self._bias + end, self._bias + limit)
