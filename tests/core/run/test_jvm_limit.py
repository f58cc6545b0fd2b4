import os
import signal
import subprocess

import pytest

from jobtop.run import jvm
from jobtop.units import MIB
from tests.support.needs import needs_installed, needs_program
from tests.support.processes import WORKLOADS, run_jobtop

BLIND = "-XX:-UseContainerSupport"  # as under Slurm without cgroups


@pytest.fixture
def limited(tmp_path):
    """The flags that a `java` of some version gains, where `parent` is the limit of a parent cgroup on v2."""

    def flags(*options, version="17.0.15", parent=None, ranks=1, **variables):
        (tmp_path / "bin").mkdir()
        (tmp_path / "bin/java").touch(0o755)
        (tmp_path / "release").write_text(f'JAVA_VERSION="{version}"')
        command, variables["PATH"] = ["java", *options, "Main"], str(tmp_path / "bin")
        result = jvm.limited(command, variables, 240 * MIB, ranks, lambda looks: parent if looks else None)
        return [word for word in result if word not in command]

    return flags


@pytest.mark.parametrize("option", ["-Xmx9g", "-Xms1g", "-Xmn1g", "-XX:MaxRAMPercentage=90.0", "@options"])
@pytest.mark.parametrize("variable", [None, "JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "_JAVA_OPTIONS"])
def test_a_heap_that_the_user_has_sized_is_left_alone(limited, option, variable):
    assert (limited(**{variable: f"-ea {option}"}) if variable else limited(option)) == []


@pytest.mark.parametrize(("version", "count"), [("17.0.15", 2), ("25.0.2", 0)])
def test_only_a_jvm_that_cannot_see_the_limit_is_told(limited, version, count):
    assert len(limited("-Xms16m", version=version, parent=240 * MIB)) == count


def test_one_rank_may_hold_more_than_its_share(limited):
    assert limited(ranks=2) == ["-XX:ErgoHeapSizeLimit=200m", "-XX:MaxNewSize=10m"]


@pytest.mark.parametrize(
    ("line", "told"),
    [("java A '*'", True), ("java -Xmx9g A '*'", False), ("_JAVA_OPTIONS='-ea -Xms1g' java A '*'", False)],
)
def test_a_jvm_that_a_script_starts_is_told_too(tmp_path, line, told):
    (tmp_path / "jdk/bin").mkdir(parents=True)
    for name in ("java", "jcmd"):
        (tmp_path / "jdk/bin" / name).write_text('#!/bin/sh\necho "$@"')
        (tmp_path / "jdk/bin" / name).chmod(0o755)
    variables = {
        "PATH": f"{tmp_path}/jdk/bin:{os.environ['PATH']}",
        "XDG_CACHE_HOME": str(tmp_path / "cache"),
    }
    script = f'{line}; "$(dirname "$(readlink -f "$(command -v java)")")/jcmd" beside'
    words = run_jobtop("run", "--limit", "240M", "--", "sh", "-c", script, env=variables).stdout.split()
    assert (words[0] == "-XX:ErgoHeapSizeLimit=200m", words[-3:]) == (told, ["A", "*", "beside"])


@pytest.fixture(params=["8", "Debian's", "25"])
def java(request):
    if request.param.isdigit():
        return needs_installed("java", f"{request.param}/bin/java")
    return needs_program("java")


@pytest.fixture(scope="module")
def classes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("classes")
    subprocess.run(
        [needs_installed("java", "8/bin/javac"), "-d", folder, WORKLOADS / "Heap.java"], check=True
    )
    return folder


@pytest.mark.component
@pytest.mark.parametrize("wrapper", [(), ("sh", "-c", 'java "$@" 2>&1 | head -1 >&2')])
def test_a_jvm_prints_what_it_prints_alone(java, wrapper, monkeypatch):
    monkeypatch.setenv("PATH", os.path.dirname(java), prepend=os.pathsep)
    command = [*wrapper, java, "-version"]
    alone = subprocess.run(command, capture_output=True, text=True, check=True)
    result = run_jobtop("run", "--limit", "200M", "--", *command)
    assert (result.returncode, result.stdout) == (0, alone.stdout)
    assert result.stderr.partition("jobtop: ")[0] == alone.stderr


@pytest.mark.component
def test_a_job_that_fills_most_of_its_limit_still_finishes(java, classes, make_cgroup):
    command = [java, "-cp", classes, "Heap", "array", "480"]
    assert subprocess.call([java, BLIND, *command[1:]], preexec_fn=make_cgroup(600 * MIB).enter) == 0
    result = run_jobtop("run", "--limit", "600M", "--", *command)
    assert result.returncode == 0, result.stderr
    assert int(result.stdout) < 600 * MIB


@pytest.mark.component
def test_a_job_that_its_garbage_kills_finishes(java, classes, make_cgroup):
    command = [java, BLIND, "-Xms64m", "-cp", classes, "Heap", "churn", "60"]
    killed = subprocess.call(command, preexec_fn=make_cgroup(300 * MIB).enter)
    assert killed == -signal.SIGKILL
    # Only the job enters the cgroup, since jobtop would take a JVM to see one that is its own.
    flagged = jvm.limited([*map(str, command)], dict(os.environ), 300 * MIB, 1, lambda _: None)
    assert subprocess.call(flagged, preexec_fn=make_cgroup(300 * MIB).enter) == 0
