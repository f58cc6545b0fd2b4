import json
import os
import re
import uuid

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from jobtop.metadata import dates, files, walk
from jobtop.metadata.document import Document
from jobtop.metadata.formats import built_in
from jobtop.metadata.walk import DATA_SET_FILES
from tests.support.metadata import (
    CUSTOM,
    DAY,
    FAILED,
    HOUR,
    JOB,
    NO_PID,
    Tao,
    custom_file,
    judged,
    mlflow_run,
    reset,
    sacred_run,
    scan,
    utc,
    verdict,
    write,
)
from tests.support.needs import needs
from tests.support.processes import wait_until

STALE = {
    "tao": lambda root: Tao(root).logged().record,
    "mlflow": mlflow_run,
    "sacred": sacred_run,
    "pid": lambda root: write(root / "a.pid", f"{NO_PID}\n"),
    "json": lambda root: custom_file(root, updated=f"{utc(HOUR)}Z"),
    "yaml": lambda root: write(root / "a.status.yml", f"job:\n  state: running\nupdated: {utc(HOUR)}Z\n"),
}
SAVED_AS = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "windows-1252": lambda text: text.encode("cp1252", "replace"),
    "case": lambda text: re.sub("(?i)running", "rUnNiNg", text).encode(),
}
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=6,
)


@pytest.fixture(autouse=True)
def _custom_format(write_config):
    write_config(CUSTOM)


@pytest.mark.parametrize("saved_as", SAVED_AS)
@pytest.mark.parametrize("format", STALE)
def test_a_file_is_judged_and_reset_however_it_was_saved(folder, format, saved_as):
    path = STALE[format](folder)
    original = write(path, SAVED_AS[saved_as](path.read_text()), 2 * DAY).read_bytes()
    assert verdict(path) == "stale"
    reset(path)
    assert [file.verdict for file in scan(folder)] == ([] if format == "pid" else ["finished"])
    reset(path, undo=True)
    assert path.read_bytes() == original


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda data: b"", "empty"),
        (lambda data: data[:25], "torn|has no"),
        (lambda data: bytes(range(256)), "binary"),
        (lambda data: b'{"a":' * 100_000, "nested too deeply"),
        (lambda data: data.ljust(files.MAX_SIZE + 1), "skipped: 8M"),
    ],
)
@pytest.mark.parametrize("format", ["tao", "mlflow", "sacred", "json", "yaml"])
def test_a_damaged_file_is_unreadable_and_the_scan_goes_on(tmp_path, format, damage, cause):
    path = STALE[format](tmp_path / "bad")
    write(path, damage(path.read_bytes()), HOUR)
    sacred_run(tmp_path / "good")
    found = {file.verdict: file for file in scan(tmp_path)}
    assert found.keys() == {"unreadable", "stale"}
    assert re.search(cause, found["unreadable"].evidence[0])


def test_fifos_devices_and_link_loops_do_not_hang_a_scan(tmp_path):
    os.mkfifo(tmp_path / "run.json")
    (tmp_path / "loop.pid").symlink_to("loop.pid")
    (tmp_path / "zero.pid").symlink_to("/dev/zero")
    (tmp_path / "again").symlink_to(tmp_path)
    job = Tao(tmp_path)
    job.log.parent.mkdir()
    os.mkfifo(job.log)
    assert sorted(file.verdict for file in scan(tmp_path)) == ["unknown", *["unreadable"] * 3]


def test_aliases_are_not_expanded(tmp_path):
    levels = [f"l{n + 1}: &l{n + 1} [{', '.join([f'*l{n}'] * 9)}]" for n in range(40)]
    write(tmp_path / "a.status.yaml", "\n".join(["l0: &l0 x", *levels, "job: {state: running}", "pid: *l40"]))
    assert verdict(tmp_path) == "unknown"


def test_only_the_tail_of_a_10_gb_log_is_read(tmp_path):
    job = Tao(tmp_path).logged("")
    with job.log.open("wb") as log:
        log.seek(10 << 30)
        log.write(f"\n{FAILED}".encode())
    assert "Execution status: FAIL" in judged(tmp_path).evidence[0]


def test_pid_files_among_checkpoints_are_all_found(tmp_path):
    for run in range(8):
        first = write(tmp_path / f"{run}/{run}.pid", f"{NO_PID}\n")
        for step in range(DATA_SET_FILES * 3):
            os.link(first, first.with_name(f"{step}.pt"))
    assert len(scan(tmp_path)) == 8


def test_only_a_quick_search_cuts_a_data_set_short(tmp_path, monkeypatch):
    monkeypatch.setattr(walk, "DATA_ALLOWANCE", DATA_SET_FILES)
    for number in range(DATA_SET_FILES * 2):
        write(tmp_path / f"images/{number}.jpg", "")
    for quick, passed in {True: DATA_SET_FILES, False: DATA_SET_FILES * 2}.items():
        folders = walk.Walker(built_in()).walk(str(tmp_path), quick)
        assert [folder.data for folder in folders] == [0, passed]
    for number in range(DATA_SET_FILES * 2):
        write(tmp_path / f"data/{number}.jpg", "")
    sacred_run(tmp_path / "data")
    write(mlflow_run(tmp_path).parent / "artifacts/copied.pid", "1")
    write(Tao(tmp_path).logged().owner / f"{JOB}/copied.pid", "1")
    assert sorted(file.format for file in scan(tmp_path)) == ["mlflow", "sacred", "tao"]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(JSON, min_size=5, max_size=5))
def test_no_value_in_a_file_stops_a_scan(tmp_path, values):
    first, second, third, fourth, fifth = values
    custom_file(tmp_path, pid=first, host=second, updated=third, log=fourth)
    sacred_run(tmp_path, heartbeat=first, start_time=second, experiment=third, host=fourth, meta=fifth)
    assert len(scan(tmp_path)) == 2


@given(st.dictionaries(st.text(), JSON, max_size=4), st.sampled_from([None, 0, 2, "\t"]), st.booleans())
def test_an_edit_of_json_changes_one_value_and_no_other_byte(others, indent, ascii_only):
    def text(status):
        values = {"a": {"status": "old"}, **others, "status": status, "z": '"status": "old"'}
        return json.dumps(values, indent=indent, ensure_ascii=ascii_only).encode()

    assert Document(text("old"), "a.json").edited({("status",): "new"}) == text("new")


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("# é😀\r\nn: é😀\r\nstate:   running  # why\r\n", "# é😀\r\nn: é😀\r\nstate:   failed  # why\r\n"),
        ("state: 'running'", "state: 'failed'"),
        ('{a: [state, x], state: "running"}', '{a: [state, x], state: "failed"}'),
        ("state:\nb: 1\n", "state: failed\nb: 1\n"),
        ("a:\n- state: running\n", "a:\n- state: running\nstate: failed\n"),
    ],
)
def test_an_edit_of_yaml_keeps_comments_quotes_and_line_ends(before, after):
    assert Document(before.encode(), "a.yaml").edited({("state",): "failed"}).decode() == after


def test_a_yaml_value_that_another_key_shares_is_not_edited():
    with pytest.raises(files.UnreadableError):
        Document(b"state: &s running\nother: *s\n", "a.yaml").edited({("state",): "failed"})


def test_an_ambiguous_date_takes_its_latest_reading_that_has_passed():
    second_of_january, first_of_february = 1767312000, 1769904000
    assert dates.moment("01/02/2026 00:00 UTC", first_of_february + DAY) == first_of_february
    assert dates.moment("01/02/2026 00:00 UTC", first_of_february - DAY) == second_of_january


@pytest.mark.parametrize("text", ["2026-01-05", "Tue 6 Jan 2026", "2026-01-05 09:12 XYZT", "soon", "99:99"])
def test_text_that_names_no_exact_moment_is_not_guessed_at(text):
    assert dates.moment(text, 2e9) is None


def test_a_folder_with_many_images_is_still_searched_if_it_has_folders(tmp_path, monkeypatch):
    monkeypatch.setattr(walk, "DATA_ALLOWANCE", 0)
    sacred_run(tmp_path / "project/runs/1")
    needs((tmp_path / "project").stat().st_nlink > 2, "a file system that counts a folder's folders")
    for number in range(DATA_SET_FILES * 5):
        write(tmp_path / f"project/{number}.png", "")
    assert any(folder.files for folder in walk.Walker(built_in()).walk(str(tmp_path), quick=True))


def test_a_data_set_is_listed_again_only_once_it_has_changed(tmp_path, monkeypatch):
    monkeypatch.setattr(walk, "SETTLED", -1)
    for number in range(DATA_SET_FILES):
        write(tmp_path / f"{number}.png", "")
    walker = walk.Walker(built_in())
    (first,), (second,) = walker.walk(str(tmp_path)), walker.walk(str(tmp_path))
    assert second is first
    listed = tmp_path.stat().st_ctime_ns
    wait_until(lambda: write(tmp_path / f"{uuid.uuid4()}.pid", "1") and tmp_path.stat().st_ctime_ns != listed)
    assert next(walker.walk(str(tmp_path))).files
