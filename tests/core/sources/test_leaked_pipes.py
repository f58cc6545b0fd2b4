import os

import pytest

from jobtop.sources.linux.procfs import Procfs
from jobtop.sources.probes.ties import TieReader


@pytest.mark.parametrize("leaked", [True, False])
def test_a_broken_pipe_that_its_parent_holds_too_is_no_lost_tie(spawn, leaked):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as own:
        child = spawn.command("sleep", "60", pass_fds=[writer])
        if not leaked:
            own.close()
        procfs = Procfs()
        ties = TieReader(procfs).read({child.pid: procfs.stat(child.pid)})
    assert any(tie.writes for tie in ties) != leaked
