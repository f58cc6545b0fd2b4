import pytest

from tests.support.processes import run_jobtop


@pytest.mark.isolated
def test_doctor_says_what_is_out_of_sight_and_why():
    result = run_jobtop("doctor", "--read-only")
    lines = {line[:14].strip(): line[14:].split(maxsplit=1) for line in result.stdout.splitlines()}
    assert result.returncode == 0
    assert lines["processes"][0] == "limited"
    assert "pid namespace" in lines["processes"][1]
    assert lines["actions"] == ["limited", "read-only: --read-only was given"]
    assert [subject for subject, (_, detail) in lines.items() if len(detail) > 80 - 24] in ([], ["audit log"])
