"""The monitor may take its first sample only after the job has died, as on a node that is thrashing."""

import subprocess
import sys

from tests.support.namespaces import unshare_command
from tests.support.needs import needs

# The job's session began outside the namespace, as it does in a container, so its id there is 0.
LATE = """
import sys
from jobtop.run.watch import Watch
from jobtop_tui.cli import main

watch = Watch._watch
Watch._watch = lambda self: (self._ended.wait(), watch(self))
sys.argv[1:] = ["run", "--", sys.executable, "-c", "b'x' * (1 << 30)"]
main()
"""


def test_an_oom_kill_before_the_first_sample_is_explained_in_a_pid_namespace(make_cgroup):
    needs(unshare_command(), "a PID namespace")
    cgroup = make_cgroup(150 << 20)
    command = [*unshare_command(), sys.executable, "-c", LATE]
    result = subprocess.run(command, preexec_fn=cgroup.enter, capture_output=True, text=True, check=False)
    assert "the kernel OOM-killed" in result.stderr
