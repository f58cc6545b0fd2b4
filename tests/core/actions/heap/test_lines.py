"""What the job's source says of a line."""

import os
import time

from jobtop.actions.heap.lines import Source
from jobtop.sample.process import ProcessId

LOOPS = """\
for batch in batches:
    if not batch:
        continue
    for row in batch:
        if not row:
            continue
    reduce()
    if quiet:
        continue
barrier()
"""


def test_only_an_earlier_continue_of_a_loop_around_a_line_skips_it(tmp_path):
    (file := tmp_path / "train.py").write_text(LOOPS)
    source = Source(ProcessId(os.getpid(), time.time()), (str(file),))
    assert [source.skips(str(file), line) for line in (2, 7, 10)] == [[], [3], []]
