"""No command passes a folder or a file that it did not read."""

import errno
import json
import os
import sys
import threading

import pytest

from jobtop import pipeline
from jobtop_tui import cli
from tests.support.metadata import sacred_run

BRIEFLY = ("--attach", os.getpid(), "--seconds", 0.01)


@pytest.fixture
def run(monkeypatch, capfd):
    """Runs a command in this process, and gives its status, its output and its errors."""

    def start(*arguments):
        monkeypatch.setattr(sys, "argv", ["jobtop", *map(str, arguments)])
        with pytest.raises(SystemExit) as ending:
            cli.main()
        return ending.value.code, *capfd.readouterr()

    return start


@pytest.mark.parametrize(("call", "name"), [("scandir", "runs"), ("open", "runs/run.json")])
def test_a_denied_folder_or_file_fails_check_and_stale(tmp_path, monkeypatch, run, call, name):
    sacred_run(tmp_path / "runs")
    real, denied = getattr(os, call), str(tmp_path / name)

    def refuse(path, *arguments, **options):  # root is denied nothing
        if path == denied:
            raise OSError(errno.EACCES, os.strerror(errno.EACCES))
        return real(path, *arguments, **options)

    monkeypatch.setattr(os, call, refuse)
    check = ("check", *BRIEFLY, "--metadata", tmp_path, "--kind")
    for command in ((*check, "stale-metadata"), ("stale", tmp_path)):
        status, output, errors = run(*command)
        assert (status, errors) == (2, f"jobtop: could not read {denied}: permission denied\n")
        assert denied in output and "No findings" not in output
    assert run(*check, "stuck")[0] == 0
    sacred_run(tmp_path / "open")
    assert run(*check, "stale-metadata")[0] == run("stale", tmp_path)[0] == 1


def test_an_unfinished_search_fails_check_and_is_named_by_snapshot(tmp_path, monkeypatch, request, run):
    answers, scandir = threading.Event(), os.scandir

    def slow(path):
        if path == str(tmp_path):
            answers.wait()
        return scandir(path)

    request.addfinalizer(answers.set)
    monkeypatch.setattr(os, "scandir", slow)
    monkeypatch.setattr(pipeline, "WAIT_METADATA_SECONDS", 0.01)
    status, _, errors = run("check", *BRIEFLY, "--kind", "stale-metadata", "--metadata", tmp_path)
    assert status == 2 and "has not finished" in errors
    _, output, errors = run("snapshot", "--json", *BRIEFLY, "--metadata", tmp_path)
    assert "stale-metadata" in json.loads(output)["unchecked"] and "has not finished" in errors


def test_a_watched_folder_that_is_missing_fails_check(tmp_path, write_config, run):
    write_config(f'[metadata]\npaths = ["{tmp_path}/unmounted"]')
    status, _, errors = run("check", *BRIEFLY, "--kind", "stale-metadata")
    assert status == 2 and "unmounted: no such file" in errors
