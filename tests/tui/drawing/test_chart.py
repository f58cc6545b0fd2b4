from jobtop.analysis.history import History
from jobtop.snapshot import Forecast, Limit
from jobtop.units import GIB
from jobtop_tui.drawing.chart import AXIS, Chart, Curve
from jobtop_tui.drawing.glyphs import to_ascii
from jobtop_tui.drawing.styled_text import text_of


def curve(label, first, last):
    history = History()
    for second in range(101):
        history.add(second, (first + (last - first) * second / 100) * GIB)
    return Curve(label, history, label)


def drawn(forecast=None, limit=100, marks=()):
    ceiling = Limit("cgroup", "/job", 50 * GIB, limit * GIB, forecast)
    return Chart(curve("own", 5, 25), curve("all", 30, 50), ceiling, "job", 100, marks).lines(108, 24)


def cells(lines, style):
    """The cells of the plot that have a style, each as its column and its fraction of the full height."""
    return [
        (x - AXIS, 1 - (y + 0.5) / 20)
        for y, line in enumerate(lines[2:22])
        for x, cell_style in enumerate(span_style for text, span_style in line for _ in text)
        if style in cell_style.split() and x >= AXIS
    ]


def test_a_shared_limits_forecast_starts_from_all_that_counts_and_not_from_the_process():
    lines = drawn(Forecast(100, 80, 140))
    assert abs(max(height for _, height in cells(lines, "own")) - 0.25) < 0.05
    assert abs(min(cells(lines, "bad"))[1] - 0.5) < 0.05


def test_the_forecast_and_its_range_meet_the_limit_at_their_times():
    top = text_of(drawn(Forecast(100, 80, 140))[1])[AXIS:]
    seconds_a_cell = (100 + 148) / 100
    times = [x * seconds_a_cell - 100 for x in (top.index("═"), top.index("●"), top.rindex("═"))]
    assert all(abs(shown - true) < 5 for shown, true in zip(times, (80, 100, 140), strict=True))


def test_a_range_with_no_latest_runs_to_the_edge():
    lines = drawn(Forecast(100, 80, None))
    assert text_of(lines[1]).endswith("═")
    assert "80s or later" in text_of(lines[0])


def test_a_far_limit_is_said_to_be_off_the_scale():
    lines = drawn(limit=1000)
    assert "limit 1T, far above" in text_of(lines[0])
    assert max(height for _, height in cells(lines, "own")) > 0.7


def test_a_collection_is_marked_when_it_happened():
    assert text_of(drawn(marks=[30])[2]).index("GC") - AXIS == 30


def test_the_ascii_form_keeps_every_cell_in_its_place():
    for text in map(text_of, drawn(Forecast(100, 80, 140), marks=[30])):
        plain = to_ascii(text)
        assert plain.isascii() and "?" not in plain
        assert [c == " " for c in plain] == [c == " " for c in text]
