from jobtop import config
from tests.support.processes import run_jobtop


def test_the_printed_settings_read_back_the_same(write_config):
    write_config('interval = 0.25\n[findings]\noom_horizon = 5401\n[metadata]\npaths = ["/tmp/\\"é\\""]')
    before, printed = config.load(), run_jobtop("config").stdout
    write_config(printed)
    assert config.load() == before
    assert "# Time between samples.\ninterval = 0.25\n" in printed


def test_a_shell_can_complete_subcommands():
    asked = {"_JOBTOP_COMPLETE": "bash_complete", "COMP_WORDS": "jobtop sna", "COMP_CWORD": "1"}
    assert run_jobtop(env=asked).stdout.split() == ["plain,snapshot"]
