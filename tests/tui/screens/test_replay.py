from tests.support.processes import JOBTOP, run_jobtop
from tests.support.recordings import record_leak
from tests.support.terminal import ENTER, ESCAPE, Terminal


def test_the_keys_of_the_player_work_in_a_real_terminal(tmp_path):
    record_leak(tmp_path / "job.jobtop")
    with Terminal(JOBTOP, "replay", tmp_path / "job.jobtop", size=(80, 24)) as terminal:
        terminal.wait_for(r"(?s)REPLAY.*paused +1×.* 0s/")
        for keys, shown in (
            ("..", r" 2s/"),
            (",", r" 1s/"),
            ("n", r"reaches its 64G limit"),
            ("k", r"actions are off"),
            ("e", r"was OOM-killed"),
            ("0", r" 0s/"),
            ("]]] ", r"playing +60×"),
            ("", r"This is the end"),
            ("?", r"Play or pause"),
            (ESCAPE, r"paused"),
            ("5", r"(?s)python train.* 6\ds/"),
            (f"\x1b[B{ENTER}", r"esc back"),
            (ESCAPE, r"paused"),
        ):
            terminal.type(keys)
            terminal.wait_for(shown)
        terminal.type("q")
        assert terminal.wait_for_exit() == 0


def test_without_a_terminal_it_prints_the_last_moment(tmp_path):
    record_leak(tmp_path / "job.jobtop")
    result = run_jobtop("replay", tmp_path / "job.jobtop")
    assert result.returncode == 0
    assert "python 1000 was OOM-killed" in result.stdout
