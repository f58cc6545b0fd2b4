"""What psutil reads for jobtop, from the processes that it finds hardest."""

import os
import subprocess
import sys

import pytest

from jobtop.sources.linux.procfs import Procfs
from jobtop.sources.process import info
from tests.support.processes import JOBTOP, is_alive, wait_until

NOT_UTF8 = os.fsdecode(b"caf\xe9")
WAITS = "import ctypes, threading; threading.Thread(target=input).start(); print(flush=True)\n"
READS = info.command_line, info.environment, info.working_folder, info.real_uid


@pytest.mark.parametrize("main_thread_ends", [False, True])
def test_any_bytes_are_read_as_they_are_even_after_the_main_thread_ends(spawn, tmp_path, main_thread_ends):
    (folder := tmp_path / NOT_UTF8).mkdir()
    command = [sys.executable, "-c", WAITS + "ctypes.CDLL(None).pthread_exit(0)" * main_thread_ends, NOT_UTF8]
    child = spawn.command(*command, cwd=folder, env={"NAME": NOT_UTF8})
    child.stdout.readline()
    wait_until(lambda: is_alive(child.pid) != main_thread_ends)
    assert info.command_line(child.pid) == command
    assert info.environment(child.pid)["NAME"] == NOT_UTF8
    assert info.working_folder(child.pid) == Procfs().link(child.pid, "cwd") == str(folder)
    assert info.real_uid(child.pid) == os.getuid()


@pytest.mark.parametrize("reaped", [False, True])
def test_a_process_that_has_ended_has_nothing_to_read(spawn, reaped):
    child = spawn.command("true")
    wait_until(lambda: not is_alive(child.pid))
    if reaped:
        child.wait()
    for read in READS:
        with pytest.raises(ProcessLookupError):
            read(child.pid)


@pytest.mark.parametrize(
    "command",
    [
        [JOBTOP, "run", "--", "true"],
        [JOBTOP, "snapshot", "--seconds", "0"],
        ["-c", "import jobtop.live, jobtop.metadata.watcher, jobtop_tui.ui.app"],
    ],
    ids=["run", "snapshot", "screen"],
)
def test_psutil_is_not_imported_at_start_up(command):
    python = [sys.executable, "-X", "importtime"]
    imports = subprocess.run([*python, *command], capture_output=True, text=True, check=True).stderr
    assert "jobtop.sources" in imports
    assert "psutil" not in imports
