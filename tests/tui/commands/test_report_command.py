import contextlib
import json
import os
import random
import shutil
import sqlite3
import subprocess
from html.parser import HTMLParser
from pathlib import Path

import pytest

from jobtop.config import Config
from jobtop.errors import BadInputError
from jobtop.postmortem.load import MIN_EFFORT, examine
from jobtop.recording.format import FORMAT
from jobtop.recording.reader import Recording
from jobtop.sample.process import Launch
from tests.support.needs import needs_program
from tests.support.processes import run_jobtop
from tests.support.recordings import FIRST_PID, LIMIT, START, Machine, record, record_leak

KEPT = Path(__file__).parents[2] / "recordings"
HOSTILE = '</title></svg><img src=x onerror="document.title=1">\x1b]0;x\x07'


@pytest.fixture
def file(tmp_path):
    return tmp_path / "job.jobtop"


@pytest.fixture
def page(file):
    machine = Machine(2, busy=0)
    machine.set(FIRST_PID, name=HOSTILE, launch=Launch((HOSTILE,), cgroup="/slurm/uid_1000/job_1000"))
    record_leak(file, machine)
    result = run_jobtop("report", file, "--html", file.with_suffix(".html"))
    assert result.returncode == 0
    assert "\x1b" not in result.stdout
    return file.with_suffix(".html")


class Tags(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.names, self.attributes, self.text = set(), set(), ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.names.add(tag)
        self.attributes |= dict(attributes).keys()

    def handle_data(self, data):
        self.text += data


def test_the_verdict_comes_first_then_a_chart_and_the_evidence(file):
    record_leak(file)
    report = json.loads(run_jobtop("report", file, "--json").stdout)
    fields = [report[name] for name in ("cause", "exit_code", "signal", "limit")]
    assert fields == ["oom-killed", None, 9, LIMIT]
    text = run_jobtop("report", file, "--ascii").stdout
    assert text.isascii()
    assert text.split("\n\n")[0].replace("\n", " ") == report["summary"]
    assert "####" in text
    assert "jobtop first saw it coming" in text


def test_the_page_loads_nothing_and_names_stay_text(page):
    tags = Tags(page.read_text())
    assert {"svg", "path"} <= tags.names
    assert not tags.names & {"script", "img", "link", "iframe"}
    assert not tags.attributes & {"src", "href", "onerror"}
    assert '<img src=x onerror="document.title=1">?]0;x?' in tags.text


@pytest.mark.component
def test_a_browser_shows_the_page_with_its_names_as_text(page, tmp_path):
    browser = [needs_program("chromium"), "--headless", "--no-sandbox", "--disable-gpu", "--dump-dom"]
    browser += ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
    command = [*browser, f"--user-data-dir={tmp_path / 'profile'}", page.as_uri()]
    tags = Tags(subprocess.run(command, capture_output=True, text=True, check=True, timeout=90).stdout)
    assert "svg" in tags.names
    assert "img" not in tags.names
    assert "Killed for lack of memory on gpu-07" in tags.text
    assert "<img src=x" in tags.text


def test_the_page_never_replaces_the_recording(file):
    record(file, Machine(1), 2)
    before = file.read_bytes()
    assert run_jobtop("report", file, "--html", file).returncode == 2
    assert file.read_bytes() == before


def test_a_dash_prints_the_page_alone(page, file):
    result = run_jobtop("report", file, "--html", "-", cwd=file.parent)
    assert result.stdout == page.read_text()
    assert not file.with_name("-").exists()
    assert run_jobtop("report", file, "--html", "-", "--json").returncode == 2


def test_an_earlier_part_is_listed_and_can_be_chosen(file):
    record_leak(file)
    record(file, Machine(1), 5)
    last = json.loads(run_jobtop("report", file, "--json", "--part", 2).stdout)
    assert last["cause"] == "unknown"
    assert "OOM-killed" in last["evidence"]["Other parts"][0]
    assert json.loads(run_jobtop("report", file, "--json", "--part", 1).stdout)["cause"] == "oom-killed"


@pytest.mark.parametrize(("status", "cause"), [(None, "oom-killed"), (0, "exited"), (3 << 8, "exited")])
def test_after_a_restart_the_report_is_of_the_death_unless_the_new_run_has_ended(file, status, cause):
    record_leak(file)
    again = Machine(1)
    record(
        file, again, 5, lambda tick: tick == 4 and status is not None and again.end(again.root.pid, status)
    )
    report = json.loads(run_jobtop("report", file, "--json").stdout)
    assert report["cause"] == cause
    assert ("--part 2 explains that run" in report["summary"]) == (status is None)


def from_a_newer_jobtop(file):
    record(file, Machine(1), 1)
    with contextlib.closing(sqlite3.connect(file)) as database:
        database.execute(f"PRAGMA user_version = {FORMAT + 1}")


def cut_to(size):
    def make(file):
        record(file, Machine(1), 1)
        os.truncate(file, size)

    return make


@pytest.mark.parametrize(
    ("command", "make", "reason"),
    [
        ("report", lambda file: None, "No such file"),
        ("report", Path.touch, "is empty"),
        ("replay", Path.mkdir, "not a jobtop recording"),
        ("report", lambda file: file.write_text("loss 0.3\n" * 99), "not a jobtop recording"),
        ("replay", from_a_newer_jobtop, "newer jobtop"),
        ("report", cut_to(50), "truncated"),
        ("replay", cut_to(5000), "truncated"),
    ],
)
def test_a_bad_file_gets_one_line_that_says_which(file, command, make, reason):
    make(file)
    result = run_jobtop(command, file)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert reason in result.stderr


@pytest.mark.parametrize("lost", [100, 100_000])
def test_what_is_left_of_a_truncated_recording_is_offered(file, lost):
    record(file, Machine(), 200)
    os.truncate(file, file.stat().st_size - lost)
    before = file.read_bytes()
    result = run_jobtop("report", file, "--json")
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert "truncated" in result.stderr
    assert json.loads(result.stdout)["end_time"] > START + 50
    assert file.read_bytes() == before


def test_no_damage_anywhere_gives_a_traceback(file):
    record_leak(file)
    whole, noise, repaired = file.read_bytes(), random.Random(7), 0
    for offset in range(100, len(whole), 1500):
        file.write_bytes(whole[:offset] + noise.randbytes(40) + whole[offset + 40 :])
        with contextlib.suppress(BadInputError), contextlib.closing(Recording(str(file))) as recording:
            recording.check(lambda share: None)
            for part in recording.parts():
                examine(recording, part, Config(), MIN_EFFORT).report()
                repaired += bool(recording.damage)
    assert repaired > 10


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_a_recording_of_every_format_still_opens(file, version):
    shutil.copy(KEPT / f"format-{version}.jobtop", file)
    report = json.loads(run_jobtop("report", file, "--json").stdout)
    assert (report["cause"], report["signal"], report["limit"]) == ("oom-killed", 9, 200 << 20)
    assert "of heap" in report["summary"]
    assert "reaches its 200M limit" in report["evidence"]["Findings"][0]
    assert "was OOM-killed" in run_jobtop("replay", file).stdout
