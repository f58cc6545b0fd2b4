"""No output option destroys a file that is not its own kind of output."""

import pytest

from tests.support.processes import run_jobtop
from tests.support.recordings import Machine, record


@pytest.mark.parametrize(
    "command", ["report a.jobtop --html OUT", "record OUT --seconds 0", "run --record OUT -- true"]
)
def test_another_file_is_left_whole(tmp_path, command):
    record(tmp_path / "a.jobtop", Machine(1), 2)
    (tmp_path / "OUT").write_text("<!doctype html><title>My thesis</title>")
    assert "OUT" in run_jobtop(*command.split(), cwd=tmp_path).stderr
    assert (tmp_path / "OUT").read_text() == "<!doctype html><title>My thesis</title>"


def test_a_page_replaces_an_earlier_page(tmp_path):
    record(tmp_path / "a.jobtop", Machine(1), 2)
    for _ in range(2):
        assert run_jobtop("report", "a.jobtop", "--html", "a.html", cwd=tmp_path).returncode == 0
