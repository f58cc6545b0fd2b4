"""What a job can see of the ways in which `jobtop run` gets its hook into Julia."""

import json
import os
import sys

import pytest

from tests.support.processes import run_jobtop

# It stands for Julia, and tells how it was started.
JULIA = f"""#!{sys.executable} -IS
import json, os, sys
print(json.dumps([sys.argv[1:], dict(os.environ)]))
sys.exit(7)
"""


@pytest.fixture(autouse=True)
def installed(tmp_path, monkeypatch):
    home = tmp_path / "julia 1.12"
    for folder in (home / "bin", home / "share/julia", home / "etc/julia", tmp_path / ".julia"):
        folder.mkdir(parents=True)
    (home / "bin/julia").write_text(JULIA)
    (home / "bin/julia").chmod(0o755)
    (home / "etc/julia/startup.jl").write_text("# Nothing yet.\n")
    monkeypatch.setenv("PATH", f"{home}/bin::{os.environ['PATH']}")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.delenv("JULIA_DEPOT_PATH", raising=False)
    return home


def started(*command, **options):
    result = run_jobtop("run", "--", *command, **options)
    assert result.returncode == 7, result.stderr
    arguments, variables = json.loads(result.stdout)
    return ["HOOK" if word.startswith("--load=") else word for word in arguments], variables


@pytest.mark.parametrize(
    ("given", "passed"),
    [
        (
            ["+1.10", "--startup-file=no", "a b", "", "*"],
            ["+1.10", "HOOK", "--startup-file=no", "a b", "", "*"],
        ),
        (["-p", "2", "--startup-file=no", "a.jl"], ["-p", "2", "a.jl"]),
        (["-p", "2", "script", "--startup-file=no"], ["-p", "2", "script", "--startup-file=no"]),
    ],
)
def test_the_programs_own_arguments_arrive_unchanged(given, passed):
    assert started("julia", *given)[0] == passed


def test_a_sites_startup_file_stays_off_where_the_user_turned_it_off(installed):
    (installed / "etc/julia/startup.jl").write_text('println("welcome")\n')
    assert started("julia", "-p2", "--startup-file=no")[0] == ["-p2", "--startup-file=no"]


def test_the_environment_arrives_unchanged():
    own = {
        "BASH_FUNC_module%%": "() { :; }",
        "a.b": "1",
        "workers": "8",
        "julia": "x",
        "PATH": os.environ["PATH"],
    }
    variables = started("julia", env=own)[1]
    assert {name: variables.get(name) for name in own} == own


def test_a_script_finds_julias_files_and_can_run_it_with_no_path():
    script = 'j=$(readlink -f "$(command -v julia)") && test -d "${j%/*}/../share/julia" && env -i "$j" a.jl'
    assert started("sh", "-c", script)[0] == ["HOOK", "a.jl"]


def test_a_first_package_is_installed_in_the_users_own_depot(tmp_path):
    assert (
        run_jobtop("run", "--", "sh", "-c", 'mkdir -p "${JULIA_DEPOT_PATH%%:*}/packages/A"').returncode == 0
    )
    assert (tmp_path / ".julia/packages/A").is_dir()


def test_someone_with_no_depot_gets_none(tmp_path):
    (tmp_path / ".julia").rmdir()
    assert run_jobtop("run", "--", "printenv", "JULIA_DEPOT_PATH").stdout == ""
    assert not (tmp_path / ".julia").exists()
