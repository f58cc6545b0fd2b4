import math
import subprocess
import sys

import pytest

import jobtop


def test_the_public_names_all_exist():
    assert all(getattr(jobtop, name) for name in jobtop.__all__)


def test_a_monitor_gives_typed_frozen_snapshots(spawn):
    busy = spawn.command("sh", "-c", "while :; do :; done")
    with jobtop.Monitor(attach=busy.pid, limit="1G") as monitor:
        snapshot = monitor.snapshot()
    (process,) = snapshot.processes
    assert (process.pid, process.state, snapshot.jobs[0].limit) == (busy.pid, "running", 1 << 30)
    assert process.cpu_percent > 0
    with pytest.raises(AttributeError):
        process.pid = 1


def test_a_monitor_attaches_by_id_to_that_process_alone(spawn):
    with jobtop.Monitor(spawn.command("sleep", 60).pid) as monitor:
        (process,) = monitor.snapshot().processes
    with jobtop.Monitor(process.id) as monitor:
        assert [found.id for found in monitor.snapshot().processes] == [process.id]
    with pytest.raises(ValueError, match="started at"):
        jobtop.Monitor((process.pid, process.start_time - 1))


def test_attaching_to_no_process_is_a_value_error():
    with pytest.raises(ValueError, match="99999999"):
        jobtop.Monitor(attach=99999999)


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ({"attach": "1"}, "as an int"),
        ({"attach": 1, "limit": math.nan}, "no limit"),
        ({"user": 0}, "as a str"),
    ],
)
def test_a_value_of_the_wrong_kind_is_named(given, said):
    with pytest.raises(ValueError, match=said):
        jobtop.Monitor(**given)


def test_the_library_imports_no_terminal_toolkit():
    code = "import jobtop, sys; jobtop.Monitor().snapshot()\n"
    code += "print({'textual', 'rich', 'click'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
