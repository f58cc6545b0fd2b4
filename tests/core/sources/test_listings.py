import ctypes
import os
import socket
import threading

import psutil
import pytest

from jobtop.errors import BadInputError
from jobtop.sample.process import ProcessId
from jobtop.sources.linux.cores import read_cores
from jobtop.sources.linux.procfs import TICKS, Procfs
from jobtop.sources.linux.socket_names import socket_names
from jobtop.sources.process.listings import read_descriptors, read_figures, read_threads

PR_SET_NAME = 15


def own():
    return Procfs().find(os.getpid())


def test_a_thread_has_the_name_that_it_gave_itself():
    named, done = threading.Event(), threading.Event()

    def work():
        ctypes.CDLL(None).prctl(PR_SET_NAME, b"load) Z er")
        named.set()
        done.wait()

    thread = threading.Thread(target=work)
    thread.start()
    named.wait()
    threads = {it.tid: it for it in read_threads(own()).threads}
    done.set()
    thread.join()
    assert threads[thread.native_id].name == "load) Z er"
    assert threads[thread.native_id].state != "zombie"
    assert threads[os.getpid()].cpu_seconds > 0


def test_descriptors_tell_files_pipes_and_sockets_apart_and_mask_secrets(tmp_path):
    reader, writer = os.pipe()
    with (
        open(reader, "rb"),
        open(writer, "wb"),
        open(tmp_path / "shard?token=hunter2hunter2", "wb", buffering=0) as file,
        socket.create_server(("127.0.0.1", 0)) as server,
        socket.create_connection(server.getsockname()) as client,
    ):
        file.write(b"12345")
        found = {it.number: it for it in read_descriptors(own()).listed}
        port, written = server.getsockname()[1], found[file.fileno()]
        assert (written.kind, written.access, written.offset) == ("file", "w", 5)
        assert written.target == f"{tmp_path}/shard?token=***"
        assert [(found[end].kind, found[end].access) for end in (reader, writer)] == [
            ("pipe", "r"),
            ("pipe", "w"),
        ]
        assert found[server.fileno()].target == f"127.0.0.1:{port} listening"
        assert found[client.fileno()].target.endswith(f" → 127.0.0.1:{port} established")


def test_a_socket_path_with_spaces_or_a_newline_breaks_no_other_row(tmp_path):
    rows = ["Num", "0: 2 0 00010000 0001 01 7 /a b", "rest of the path", "0: 2 0 00000000 0001 03 8"]
    (tmp_path / "unix").write_text("\n".join(rows) + "\n")
    assert socket_names(str(tmp_path)) == {7: ("unix", "/a b listening"), 8: ("unix", "inode 8")}


@pytest.mark.parametrize("read", [read_threads, read_descriptors])
def test_the_next_owner_of_a_pid_is_not_listed(read):
    with pytest.raises(BadInputError, match="has ended"):
        read(ProcessId(os.getpid(), 1.0))


def test_figures_agree_with_psutil():
    [figures], oracle = read_figures([Procfs().stat(os.getpid())]), psutil.Process()
    assert (figures.process, figures.nice) == (own(), oracle.nice())
    assert figures.cpu_seconds == pytest.approx(sum(oracle.cpu_times()[:2]), abs=1)


def test_cores_keep_their_numbers_when_one_is_offline_and_waiting_is_not_work(tmp_path):
    (tmp_path / "stat").write_text(
        "cpu  9 9 9 9\ncpu0 1 2 3 4 5 0 0 0 1 0\ncpu2 0 0 0 8 0 0 0 0 0 0\nintr 1\n"
    )
    cores = [(it.number, round(it.busy * TICKS), round(it.total * TICKS)) for it in read_cores(str(tmp_path))]
    assert cores == [(0, 6, 15), (2, 0, 8)]
