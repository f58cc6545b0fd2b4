import pytest

from jobtop_tui.drawing.lines import text_of
from jobtop_tui.drawing.table import named_command


@pytest.mark.parametrize(
    ("name", "code", "shown"),
    [
        ("python", "from multiprocessing.resource_tracker import main;main(3)", "mp.resource_tracker"),
        ("python", "import sys; from multiprocessing.forkserver import main", "mp.forkserver"),
        ("pt_data_worker", "from multiprocessing.spawn import spawn_main", "pt_data_worker"),
        ("python", "from multiprocessing import Pool", "python"),
    ],
)
def test_a_helper_of_multiprocessing_is_named_before_its_command(name, code, shown):
    assert text_of(named_command(name, ("/env/bin/python", "-c", code))).split()[0] == shown
