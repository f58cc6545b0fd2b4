"""The summary's figure for memory."""

from types import SimpleNamespace

import pytest

from jobtop.run import summary
from jobtop.units import KIB, MIB


@pytest.mark.parametrize(
    ("seconds", "largest", "said"),
    [(0.1, 0, []), (0.1, 300 * MIB, ["peak RSS 300M"]), (5, 0, ["peak 192K"])],
)
def test_one_sample_of_a_brief_job_is_not_called_its_peak(seconds, largest, said):
    watch = SimpleNamespace(reporter=None, auto_gc=None, peak=192 * KIB)
    (line,) = summary.lines(["python"], 0, seconds, watch, None, largest, None)
    assert line.split("; ")[1:] == said
