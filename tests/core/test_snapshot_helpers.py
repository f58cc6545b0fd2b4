import pytest
from msgspec.structs import replace

from jobtop.process_changes import update_processes
from jobtop.snapshot import sum_if_all_known, sum_of_known
from tests.support.scripted import process


@pytest.mark.parametrize(
    ("values", "if_all_known", "of_known"),
    [([1, 2], 3, 3), ([1, None], None, 1), ([0], 0, 0), ([None], None, None), ([], None, None)],
)
def test_the_two_sums_differ_only_where_some_values_are_unknown(values, if_all_known, of_known):
    assert (sum_if_all_known(iter(values)), sum_of_known(iter(values))) == (if_all_known, of_known)


def test_an_update_tells_apart_the_new_the_changed_and_the_ended():
    same, growing, ending, new = map(process, (1, 2, 3, 4))
    known, grown = {1: same, 2: growing, 3: ending}, replace(growing, rss=growing.rss + 1)
    assert update_processes(known, (same, grown, new)) == ([grown, new], [growing, None], [ending])
    assert known == {1: same, 2: grown, 4: new}
