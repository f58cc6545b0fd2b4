"""Whatever goes wrong, each file is the whole old one or the whole new one."""

import errno
import itertools
import json
import os
import shutil
import signal
import subprocess

import pytest

from jobtop.errors import RefusedError
from tests.support.metadata import JOB, Tao, apply, contents, plan_reset, reset, sacred_run, verdict
from tests.support.namespaces import unshare_command
from tests.support.needs import needs
from tests.support.processes import JOBTOP


@pytest.mark.parametrize("action", ["reset", "undo"])
@pytest.mark.component
def test_sigkill_at_any_step_loses_nothing_and_a_second_try_finishes(tmp_path, spawn, action):
    victim = spawn("dying_reset")
    for step in itertools.count(1):
        job = Tao(tmp_path / str(step), "5.5").logged()
        original = {path: path.read_bytes() for path in (job.record, job.index)}
        if action == "undo":
            reset(job.record)
        print(action, step, job.record, file=victim.stdin, flush=True)
        status = int(victim.stdout.readline())
        assert status in (0, -signal.SIGKILL)
        assert json.loads(job.index.read_text())["jobs"][JOB]["status"] in ("Running", "Paused")
        assert [path.name for path in job.record.parent.glob("*.json")] == [job.record.name]
        if action == "reset" and verdict(job.record) == "stale":
            reset(job.record)
        if verdict(job.record) == "finished":
            reset(job.record, undo=True)
        assert {path: path.read_bytes() for path in original} == original
        if not status:
            break
    assert step > 10


@pytest.mark.parametrize("call", ["fchown", "fsync", "rename"])
def test_an_error_at_any_step_leaves_everything_as_it_was(tmp_path, monkeypatch, call):
    real = getattr(os, call)
    for failing in itertools.count():
        root, calls = tmp_path / str(failing), itertools.count()
        job = Tao(root, "5.5").logged()
        before = contents(root)

        def fail_once(*args, calls=calls, failing=failing):
            if next(calls) == failing:
                raise OSError(errno.EDQUOT, os.strerror(errno.EDQUOT))
            return real(*args)

        monkeypatch.setattr(os, call, fail_once)
        try:
            assert reset(job.record).verified
        except RefusedError as refusal:
            assert "quota" in str(refusal)
            assert contents(root) == before
        if next(calls) <= failing:
            break
    assert failing >= 4


def test_the_backup_stays_when_even_the_way_back_fails(tmp_path, monkeypatch):
    job = Tao(tmp_path, "5.5").logged()
    originals, real, renames = contents(tmp_path).values(), os.rename, itertools.count()

    def fail_after_the_index(*args):
        if next(renames) > 2:
            raise OSError(errno.EIO, os.strerror(errno.EIO))
        real(*args)

    monkeypatch.setattr(os, "rename", fail_after_the_index)
    with pytest.raises(RefusedError, match="could not be put back"):
        reset(job.record)
    assert set(originals) <= set(contents(tmp_path).values())


@pytest.mark.parametrize("free_pages", [0, 1])
def test_a_full_disk_leaves_the_old_file(tmp_path, free_pages):
    needs(unshare_command(), "a mount namespace")
    original = sacred_run(tmp_path)
    (tmp_path / "disk").mkdir()
    size = (1 + free_pages) * os.sysconf("SC_PAGE_SIZE")
    script = f"""mount -t tmpfs -o size={size} none disk && cp -p run.json disk || exit 77
        "$0" reset --yes disk/run.json; echo $?; ls -A disk; cat disk/run.json"""
    command = [*unshare_command(), "sh", "-c", script, JOBTOP]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    needs(result.returncode != 77, "to mount a tmpfs")
    assert "no space left on device" in result.stderr
    assert result.stdout.endswith(f"\n3\nrun.json\n{original.read_text()}")


@pytest.mark.parametrize("read_only", ["job", "job/run.json"])
def test_a_denied_write_leaves_the_old_file(tmp_path, read_only):
    path = sacred_run(tmp_path / "job")
    (tmp_path / read_only).chmod(0o555)
    before = contents(tmp_path)
    command = [JOBTOP, "reset", "--yes", path]
    if os.geteuid() == 0:
        needs(shutil.which("setpriv"), "setpriv")
        command = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override", *command]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (result.returncode, contents(tmp_path)) == (3, before)
    assert "permission denied; run jobtop as a user who may write" in result.stderr


def test_an_owner_who_is_not_in_the_files_group_is_told_that(tmp_path, monkeypatch):
    def denied(*args):
        raise PermissionError

    path = sacred_run(tmp_path)
    monkeypatch.setattr(os, "fchown", denied)
    with pytest.raises(RefusedError, match=f"would lose its group, gid {path.stat().st_gid};"):
        apply(plan_reset(path))


@pytest.mark.parametrize("rename", [0, 1])  # that of the backup, and that of the file
@pytest.mark.parametrize("hard_links", [True, False])
def test_a_tool_that_writes_during_the_reset_keeps_its_version(tmp_path, monkeypatch, rename, hard_links):
    path = sacred_run(tmp_path)
    plan, real, renames = plan_reset(path), os.rename, itertools.count()

    def write_first(*args):
        if next(renames) == rename:
            path.write_text("the tool's")
        real(*args)

    def no_links(*args, **options):
        raise PermissionError

    monkeypatch.setattr(os, "rename", write_first)
    monkeypatch.setattr(os, "link", os.link if hard_links else no_links)
    with pytest.raises(RefusedError, match="has changed"):
        apply(plan)
    assert contents(tmp_path) == {path: b"the tool's"}


def test_reading_back_reports_a_tool_that_writes_just_after(tmp_path, monkeypatch):
    path, real = sacred_run(tmp_path), os.rename

    def write_after(source, target):
        real(source, target)
        if target.endswith("/run.json"):
            path.write_text("the tool's")

    monkeypatch.setattr(os, "rename", write_after)
    assert not reset(path).verified
