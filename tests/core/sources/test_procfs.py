import os
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobtop.errors import BadInputError
from jobtop.sources.linux.credentials import read_credentials
from jobtop.sources.linux.procfs import Procfs
from tests.support.needs import needs_root
from tests.support.processes import is_alive, wait_until


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    folder = tmp_path_factory.mktemp("proc")
    (folder / "stat").write_text("btime 1000\n")
    (folder / "7").mkdir()
    return folder


@given(st.binary(max_size=15) | st.sampled_from([b") R 1 (", b"a\nb", b"))"]))
def test_no_name_shifts_the_fields_after_it(root, name):
    fields = b"S 3 4 5 0 -1 64 9 0 0 0 100 50 0 0 20 0 2 0 250 4096 1 18446744073709551615" + b" 0" * 27
    (root / "7/stat").write_bytes(b"7 (" + name + b") " + fields + b"\n")
    process = Procfs(str(root)).stat(7)
    assert (process.ppid, process.group, process.session, process.state) == (3, 4, 5, "sleeping")
    assert (process.start_time, process.cpu_seconds, process.forked) == (1002.5, 1.5, True)
    assert process.name == name.decode(errors="replace")


def test_a_zombie_tells_its_exit_status(spawn):
    for code in (0, 7):
        child = spawn.command("sh", "-c", f"exit {code}")
        wait_until(lambda child=child: not is_alive(child.pid))
        assert Procfs().stat(child.pid).wait_status == code << 8


def test_a_pid_matches_only_with_its_own_start_time():
    procfs = Procfs()
    own = procfs.find(os.getpid())
    assert procfs.find(*own) == own
    with pytest.raises(BadInputError, match="started at"):
        procfs.find(own.pid, own.start_time - 0.01)


def test_a_thread_id_is_not_taken_for_its_process():
    stop = threading.Event()
    thread = threading.Thread(target=stop.wait)
    thread.start()
    with pytest.raises(BadInputError, match=f"thread of pid {os.getpid()}"):
        Procfs().find(thread.native_id)
    stop.set()


def test_a_process_in_thousands_of_groups_is_read_whole(spawn):
    needs_root()
    process = spawn.command("sleep", 60, extra_groups=range(100_000, 120_000))
    procfs = Procfs()
    wait_until(lambda: procfs.with_status(procfs.stat(process.pid)).cache)
    assert len(read_credentials(procfs, process.pid).groups) == 20_000
