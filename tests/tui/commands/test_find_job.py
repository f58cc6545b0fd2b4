"""Which job `--job` means."""

import pytest

from jobtop.errors import BadInputError
from jobtop_tui.cli.options import find_job
from tests.support.samples import Machine
from tests.support.typed import started


@pytest.mark.parametrize("name", ["48213", "slurm:48213", "48213_2"])
def test_a_name_cannot_stand_in_for_the_id_of_a_job_that_has_gone(name):
    tags = {"SLURM_JOB_ID": "7", "SLURM_JOB_NAME": name}
    snapshot = Machine().tick(started(10, 1, "python a.py", tags=tags))
    assert find_job(snapshot, "7").name == name
    with pytest.raises(BadInputError, match="no job has the id"):
        find_job(snapshot, name)
