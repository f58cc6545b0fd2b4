"""In a container pid 1 is often Python, and shares its session and process group with everything."""

import json
import subprocess
import sys

import pytest

from tests.support.namespaces import unshare_command
from tests.support.needs import needs
from tests.support.processes import JOBTOP, WORKLOADS


@pytest.mark.parametrize(("method", "left"), [("fork", 2), ("spawn", 3), ("forkserver", 4)])
def test_its_own_workers_are_told_from_those_that_it_adopted(write_config, method, left):
    needs(unshare_command(), "a PID namespace")
    write_config("[findings]\norphan_after = 0")
    workload = [sys.executable, WORKLOADS / "scenes.py", "container", method]

    output = subprocess.check_output(
        [*unshare_command(), *workload, JOBTOP, "check", "--kind=orphans", "--json"]
    )

    (finding,) = json.loads(output)["findings"]
    assert finding["summary"].startswith(("2 workers outlived scenes.py", "2 workers outlived their job"))
    assert len(finding["pids"]) == left
