"""Checks that the files in `tests/releases`, which released versions wrote, still open whole."""

import contextlib
import json
import shutil
import sqlite3
import zlib
from pathlib import Path

import msgspec
import pytest

from jobtop import config
from jobtop.actions import audit
from jobtop.actions.table import ACTIONS
from jobtop.recording.reader import Recording
from jobtop.units import MIB
from tests.support.metadata import contents, reset
from tests.support.processes import run_jobtop
from tests.support.recordings import read

RELEASES = sorted(Path(__file__).with_name("releases").glob("[0-9]*"))


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def stored(request, tmp_path):
    """A copy of one release's files."""
    return shutil.copytree(request.param, tmp_path / "stored")


def lost(old, new, path=""):
    """The paths of the values in `old` that `new` lacks or changes. It may have more keys."""
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        old, new = dict(enumerate(old)), dict(enumerate(new))
    if isinstance(old, dict) and isinstance(new, dict):
        return [found for key in old for found in lost(old[key], new.get(key, ...), f"{path}.{key}")]
    return [] if old == new else [path]


def as_json(value):
    return json.loads(msgspec.json.encode(value))


def query(recording, sql):
    with contextlib.closing(sqlite3.connect(recording)) as database:
        return database.execute(sql).fetchall()


def stored_samples(recording):
    """Every tick as JSON, read as the format's documentation says and without jobtop's reader."""
    for step, data in query(recording, "SELECT step, data FROM samples WHERE level = 0 ORDER BY clock"):
        if step == 0:
            stream = zlib.decompressobj(-zlib.MAX_WBITS)
        yield json.loads(stream.decompress(data))


def files_below(root):
    return {path.relative_to(root): data for path, data in contents(root).items()}


def test_every_value_of_every_recorded_sample_is_read(stored):
    recording = stored / "job.jobtop"
    samples = as_json(read(recording))
    assert samples
    for old, new in zip(stored_samples(recording), samples, strict=True):
        # A row lists the processes that changed, and `read` lists all that are alive.
        alive = {process["pid"]: process for process in new.get("changed", [])}
        changed = {process["pid"]: process for process in old.pop("changed", [])}
        assert set(old.pop("ended", [])).isdisjoint(alive)
        assert lost(changed, alive) + lost(old, new) == []


def test_every_recorded_finding_and_action_is_read(stored):
    old = [json.loads(note) for (note,) in query(stored / "job.jobtop", "SELECT note FROM notes ORDER BY id")]
    assert {note["kind"] for note in old} == {"finding", "action"}
    with contextlib.closing(Recording(str(stored / "job.jobtop"))) as recording:
        assert lost(old, as_json(recording.notes(*recording.parts()))) == []


def test_a_recording_is_reported_and_left_unchanged(stored):
    recording = stored / "job.jobtop"
    before = recording.read_bytes()
    report = json.loads(run_jobtop("report", recording, "--json").stdout)
    assert (report["cause"], report["limit"]) == ("oom-killed", 300 * MIB)
    assert recording.read_bytes() == before


def test_every_audited_plan_and_outcome_still_means_the_same(stored):
    seen = set()
    for entry in map(json.loads, (stored / "audit.jsonl").read_text().splitlines()):
        for key, struct in zip(("request", "plan", "outcome"), ACTIONS[entry["action"]], strict=True):
            if key in entry:
                assert lost(entry[key], as_json(msgspec.convert(entry[key], struct))) == []
                seen.add((entry["action"], key))
    assert seen >= {(action, key) for action in ("kill", "gc", "reset") for key in ("plan", "outcome")}


def test_an_audit_log_is_continued_with_the_same_fields(stored):
    before = (stored / "audit.jsonl").read_text()
    audit.path().parent.mkdir(parents=True)
    audit.path().write_text(before)
    undo = "reset", "--undo", "--yes", stored / "after-reset/server.pid"
    assert [run_jobtop(*undo, *more).returncode for more in (["--read-only"], [])] == [3, 0]
    after = audit.path().read_text()
    assert after.startswith(before)
    old = {entry["event"]: entry for entry in map(json.loads, before.splitlines())}
    new = {entry["event"]: entry for entry in map(json.loads, after.removeprefix(before).splitlines())}
    for event in "started", "done", "refused":
        assert new[event].keys() >= old[event].keys()
        assert new[event]["format"] == old[event]["format"]


def test_every_backup_is_restored_byte_for_byte(stored, write_config):
    write_config((stored / "config.toml").read_text())
    entries = map(json.loads, (stored / "audit.jsonl").read_text().splitlines())
    for entry in entries:
        if (entry["action"], entry["event"]) == ("reset", "done"):
            reset(stored / "after-reset" / Path(entry["outcome"]["path"]).relative_to("/mnt/jobs"), undo=True)
    assert files_below(stored / "after-reset") == files_below(stored / "before-reset")


def test_every_setting_keeps_its_value(stored, write_config):
    old = write_config((stored / "config.toml").read_text()).read_text()
    assert lost(msgspec.toml.decode(old), msgspec.toml.decode(run_jobtop("config").stdout)) == []


def test_a_site_file_still_makes_jobtop_read_only(stored):
    assert config.load(site_file=stored / "site.toml").read_only
