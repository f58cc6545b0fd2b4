import subprocess
from pathlib import Path

import pytest

from jobtop.actions.inject import pending_call
from jobtop.sources.process.cpython_layouts import LAYOUTS, MAIN_CAPACITY, Layout
from tests.support.collecting import needs_late_hooks, python
from tests.support.needs import needs_program
from tests.support.processes import WORKLOADS


@pytest.mark.component
@pytest.mark.parametrize("version", [*(f"3.{minor}" for minor in LAYOUTS), "3.13.0"])
def test_every_offset_is_that_of_cpythons_headers(tmp_path, version):
    needs_late_hooks()
    [headers] = Path(python(version)).parents[1].glob("include/python3.*")
    flags = [f"-I{headers}", f"-I{headers}/internal", "-o", tmp_path / "offsets"]
    subprocess.run([needs_program("gcc"), *flags, WORKLOADS / "offsets.c"], check=True)
    lines = subprocess.check_output([tmp_path / "offsets"], text=True).splitlines()
    found = {name: int(value) for name, value in map(str.split, lines)}
    layout = LAYOUTS[minor := found.pop("minor")]
    if minor >= 13:
        assert found.pop("main_capacity") == MAIN_CAPACITY
        assert found.pop("breaker_bits") == pending_call._LOOK_AT_EVERYTHING
    assert found.pop("queues") in layout.queues
    assert Layout(queues=layout.queues, **found) == layout
