import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobtop.errors import BadInputError
from jobtop.text import printable
from jobtop.units import (
    GIB,
    format_duration,
    format_estimate_range,
    format_range,
    format_size,
    parse_duration,
    parse_size,
)


@pytest.mark.parametrize("text", ["64G", "64GiB", "64Gi", "64gb", " 64 GB ", "0.0625T", str(64 * GIB)])
def test_a_size_is_read_as_people_write_it(text):
    assert parse_size(text) == 64 * GIB


@pytest.mark.parametrize("text", ["", "G", "-1G", "1,5G", "64X", "nan", "1e9"])
def test_what_is_no_size_or_duration_is_refused(text):
    for parse in (parse_size, parse_duration):
        with pytest.raises(BadInputError):
            parse(text)


@pytest.mark.parametrize("text", ["5400", "90m", "90 min", "1.5H"])
def test_a_duration_is_read_as_people_write_it(text):
    assert parse_duration(text) == 5400


@given(st.integers(0, 1 << 58))
def test_a_size_fits_five_characters_and_reads_back(size):
    assert len(format_size(size)) <= 5
    assert parse_size(format_size(size)) == pytest.approx(size, rel=0.06)


def test_durations_are_as_precise_as_a_person_needs():
    assert list(map(format_duration, (45, 2520, 12600, 108000))) == ["45s", "42m", "3.5h", "30h"]
    assert (format_range(2100, 3300), format_range(2100, None)) == ("35-55m", "35m or later")
    assert format_range(110, 140) == "110-140s"
    assert (format_range(89, 130), format_range(40, 130)) == ("1-2m", "40s to 2m")


def test_a_forecast_too_near_for_a_number_says_so():
    assert format_estimate_range(0.2, 0, 1) == "<5s"
    assert format_estimate_range(2520, 2100, 3300) == "~42m (35-55m)"


@given(st.text(st.characters(categories=["Cc", "Cf", "Cs", "Ll", "Zl"])))
def test_no_text_can_act_on_a_terminal(text):
    assert printable(text).isprintable()
