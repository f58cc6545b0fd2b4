from jobtop.snapshot import Forecast, Limit
from jobtop_tui.drawing.gauges import Gauge
from jobtop_tui.drawing.styled_text import text_of


def test_a_limit_that_is_passed_is_not_counted_down_to():
    near = Limit("manual", "--limit", 90, 100, Forecast(20, 10, 30))
    past = Limit("manual", "--limit", 110, 100, Forecast(0, 0, 0))
    resting = Limit("manual", "--limit", 98, 100, Forecast(1, 0, 2))
    said = [text_of(Gauge("job", "", limit).alerts()[0]) for limit in (near, resting, past)]
    assert said == ["OOM ~20s (10-30s)", "at its limit", "past its limit"]
