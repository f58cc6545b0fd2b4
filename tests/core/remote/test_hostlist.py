import pytest

from jobtop.errors import BadInputError
from jobtop.remote import slurm_job, transports
from jobtop.remote.hostlist import expand


@pytest.mark.parametrize(
    ("given", "names"),
    [
        (["b,a"], "b a"),
        (["gpu[08-11,20]"], "gpu08 gpu09 gpu10 gpu11 gpu20"),
        (["n[9-10]"], "n9 n10"),
        (["r[1-2]n[1-2].ib"], "r1n1.ib r1n2.ib r2n1.ib r2n2.ib"),
        (["a, b,", "a\r\nc[1, 3]\n"], "a b c1 c3"),
        (["ml@10.0.0.1,::1,pod/train-0"], "ml@10.0.0.1 ::1 pod/train-0"),
    ],
)
def test_lists_expand_as_slurms_do(given, names):
    assert expand(given) == tuple(names.split())


@pytest.mark.parametrize(
    "name", ["-oProxyCommand=x", "ml@-oX", "a;b", "$(x)", "`x`", "a'b", "a|b", "a\x1bb", "~", "*", "a" * 400]
)
def test_a_name_that_could_be_an_option_or_shell_code_is_refused(name):
    with pytest.raises(BadInputError, match="no host name"):
        expand([name])


@pytest.mark.parametrize("text", ["", ",", "n[3-1]", "n[]", "n[a-c]", "n[1-2", "n1]", "n[[1]]"])
def test_a_broken_list_is_refused(text):
    with pytest.raises(BadInputError):
        expand([text])


@pytest.mark.parametrize("text", ["n[1-999999999999]", "n" + "[1-999]" * 9, "a[1-1000],b[1-1000]"])
def test_too_many_hosts_are_refused_before_they_are_listed(text):
    with pytest.raises(BadInputError, match="more than 1,024"):
        expand([text])


def test_a_name_stays_within_its_word_of_the_transport():
    transport = transports.via("env 'a b' --pod={host} {x} --", "uvx 'job top'")
    assert transport.command("p") == [
        "env",
        "a b",
        "--pod=p",
        "{x}",
        "--",
        "uvx",
        "job top",
        "watch",
        "--serve",
    ]


@pytest.mark.parametrize("template", ["", "env", "{host}", "env '{host}", "no-such-program {host}"])
def test_a_transport_that_cannot_work_is_refused(template):
    with pytest.raises(BadInputError, match="--via"):
        transports.via(template, "jobtop")


@pytest.mark.parametrize("job", ["", "--help", "1,2", "1;x"])
def test_only_a_job_id_reaches_slurm(job):
    with pytest.raises(BadInputError, match="not a Slurm job id"):
        slurm_job.find(job)
