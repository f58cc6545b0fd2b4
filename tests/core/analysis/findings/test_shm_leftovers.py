"""System V segments and small files in /dev/shm."""

import contextlib
import json
import os
import sys

import pytest

from jobtop.sample.probes import ShmFile, ShmSegment, Traces
from jobtop.sources.linux.procfs import Procfs
from jobtop.sources.probes import shm_use
from jobtop.sources.probes.shm_segments import abandoned_segments
from jobtop.units import GIB, MIB
from tests.support.namespaces import unshare_command
from tests.support.needs import needs, needs_root
from tests.support.processes import JOBTOP, WORKLOADS
from tests.support.samples import START, Machine, process
from tests.support.typed import INIT

GONE = 4194305  # above the kernel's highest pid


@pytest.mark.parametrize(("size", "age", "found"), [(GIB, 60, True), (GIB, 5, False), (MIB, 60, False)])
def test_a_segment_is_a_leftover_only_if_it_is_large_and_old(size, age, found):
    traces = Traces(shm_segments=(ShmSegment(7, size, 1000, START - age, 99),))
    findings = Machine().tick(INIT, traces=traces).findings
    assert [(f.kind, f.memory, "`ipcrm -m 7`" in f.remedy) for f in findings] == [
        ("shm-leftovers", size, True)
    ] * found


@pytest.mark.parametrize(
    ("creator", "last", "attached", "found"),
    [
        (GONE, GONE, 0, True),
        (GONE, GONE, 1, False),
        ("alive", GONE, 0, False),
        (GONE, "alive", 0, False),
        (0, 0, 0, False),  # as the kernel shows the processes of another pid namespace
    ],
)
def test_a_segment_is_abandoned_only_if_its_processes_are_known_to_be_gone(
    tmp_path, creator, last, attached, found
):
    procfs, own = Procfs(), os.getpid()
    procfs.root = str(tmp_path)
    (tmp_path / str(own)).symlink_to(f"/proc/{own}")
    (tmp_path / "sysvipc").mkdir()
    pids, now = f"{creator} {last}".replace("alive", str(own)), int(procfs.clock())
    (tmp_path / "sysvipc/shm").write_text(
        "key shmid perms size cpid lpid nattch uid gid cuid cgid atime dtime ctime rss swap\n"
        f"0 7 600 {GIB} {pids} {attached} 5 5 5 5 {now} {now} {now} {MIB} 0\n"
    )
    assert [(s.id, s.size, s.uid) for s in abandoned_segments(procfs) or ()] == [(7, MIB, 5)] * found


@pytest.mark.component
def test_real_leftovers_are_counted_and_what_is_in_use_is_not(spawn, write_config):
    needs_root()
    needs(unshare_command(), "a PID namespace")
    write_config('[findings]\norphan_after = "1s"\nshm_size = "8M"')
    script = 'mount -t tmpfs none /dev/shm && "$@" | { read _; sleep 2; "$0" check --json; }'
    command = *unshare_command(), "--ipc", "sh", "-c", script, JOBTOP
    found = json.loads(spawn.command(*command, sys.executable, WORKLOADS / "shm_litter.py").stdout.readline())
    summaries = {finding["summary"]: finding["memory"] for finding in found["findings"]}
    assert summaries == {
        "No visible process holds 12M in /dev/shm: 1,536 files of uid 0": 12 * MIB,
        "No process has attached 10M of System V shared memory: 1 segment of uid 0": 10 * MIB,
    }


def test_a_group_is_in_use_if_any_member_was_opened(tmp_path, monkeypatch):
    monkeypatch.setattr(shm_use, "FIRST_WATCH_SECONDS", 0)
    for name in ("a0", "a1", "b0", "b1", "other"):
        (tmp_path / name).touch()
    groups = {f"{tmp_path}/{g}0": frozenset(f"{tmp_path}/{g}{n}" for n in range(2)) for g in "ab"}
    with contextlib.closing(shm_use.Opens()) as opens:
        assert opens.among(groups, groups, 0) == set()
        (tmp_path / "a1").read_bytes()
        (tmp_path / "other").read_bytes()
        assert opens.among(groups, groups, 1) == {f"{tmp_path}/a0"}
        assert opens.among(groups, groups, 2 + shm_use.REMEMBERED_SECONDS) == set()


@pytest.mark.parametrize(("read", "found"), [(GIB, False), (MIB, True)])
def test_small_files_with_bare_names_are_in_use_while_their_reader_lives(read, found):
    old = START - 600
    group = ShmFile("/dev/shm/sample_1", GIB, 1000, old, False, accessed=START - 60, changed=old, count=4000)
    reader = process(50, read_bytes=read)
    findings = Machine().tick(INIT, reader, traces=Traces(shm_files=(group,))).findings
    assert [finding.kind for finding in findings] == ["shm-leftovers"] * found
