import pytest

from tests.support.processes import run_jobtop


def completions(line):
    words = {"COMP_WORDS": line, "COMP_CWORD": str(line.count(" "))}
    return run_jobtop(env={"_JOBTOP_COMPLETE": "bash_complete", **words}).stdout.split()


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("jobtop rep", ["plain,replay", "plain,report"]),
        ("jobtop kill --o", ["plain,--orphans"]),
        ("jobtop check --kind z", ["plain,zombies"]),
        ("jobtop report j", ["file,j"]),
        ("jobtop --metadata j", ["file,j"]),
    ],
)
def test_the_shell_is_offered_commands_flags_choices_and_files(line, offered):
    assert completions(line) == offered
