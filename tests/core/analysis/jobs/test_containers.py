"""Containers, pods and units are jobs that go by their own names."""

import pytest

from jobtop.errors import BadInputError
from jobtop.sample.probes import Container, Traces
from jobtop_tui.cli.options import find_job
from tests.support.samples import Machine
from tests.support.typed import INIT, ROOT, started

ID = "0123456789ab" + "c" * 52
UIDS = [f"5b5e07db-f1b9-4530-81ef-b7d04d66b83{n}" for n in range(2)]
BOB = {"uid": 1001, "user": "bob"}


def jobs(snapshot):
    return {job.id: (job.name, sorted(job.pids)) for job in snapshot.jobs if job.id != "system"}


def unit(pid, uid, user):
    cgroup = f"/user.slice/user-{uid}.slice/user@{uid}.service/app.slice/sweep.service"
    return started(pid, 1, "python a.py", cgroup=cgroup, uid=uid, user=user)


@pytest.mark.parametrize(
    ("cgroup", "job"),
    [
        (f"/system.slice/web.service/libpod-payload-{ID}", "podman:0123456789ab"),
        (f"/system.slice/nerdctl-{ID}.scope", "containerd:0123456789ab"),
        (f"/machine.slice/libpod-conmon-{ID}.scope", "tree:9"),
    ],
)
def test_a_cgroup_names_its_container(cgroup, job):
    assert list(jobs(Machine().tick(INIT, started(9, 1, "python a.py", cgroup=cgroup)))) == [job]


def test_a_shim_s_children_are_its_container_but_for_its_logger_and_a_stranger_s():
    beside = {"cgroup": "/system.slice/containerd.service", **ROOT}
    line = f"containerd-shim-runc-v2 -namespace default -id {ID}"
    shim, fake = started(5, 1, line, **beside), started(20, 1, line, cgroup="/bob", **BOB)
    init = started(7, shim, "tini -- sh", cgroup=f"/default/{ID}")
    found = jobs(
        Machine().tick(
            *(INIT, shim, init, fake),
            started(6, shim, "nerdctl log", **beside),
            started(8, init, "sh -i", cgroup=f"/default/{ID}"),
            started(21, fake, "python b.py", cgroup="/bob/x", **BOB),
        )
    )
    assert found["containerd:0123456789ab"][1] == [7, 8]


def test_a_pod_takes_its_name_when_that_comes_and_keeps_it():
    machine, job = Machine(), f"pod:{UIDS[0]}"
    pod = started(9, 1, "python a.py", cgroup=f"/kubepods/pod{UIDS[0]}/{ID}")
    named = Traces(containers={job: Container("bert", "nlp")})
    names = [jobs(machine.tick(INIT, pod, traces=traces))[job][0] for traces in (Traces(), named, Traces())]
    assert names == ["a.py", "bert", "bert"]


def test_a_login_s_own_systemd_is_no_job():
    scope = {"cgroup": "/user.slice/user-1000.slice/user@1000.service/init.scope"}
    manager = started(5, 1, "/lib/systemd/systemd --user", **scope)
    found = jobs(Machine().tick(INIT, manager, started(6, manager, "(sd-pam)", **scope), unit(9, 1000, "ml")))
    assert found == {"service:user@1000/sweep": ("sweep", [9])}


@pytest.fixture
def node():
    names = {f"pod:{uid}": Container("bert", space) for uid, space in zip(UIDS, ("nlp", "cv"), strict=True)}
    return Machine().tick(
        *(INIT, unit(5, 1000, "ml"), unit(6, 1001, "bob")),
        *(started(7 + n, 1, "python a.py", cgroup=f"/kubepods/pod{uid}/{ID}") for n, uid in enumerate(UIDS)),
        started(9, 1, "python a.py", cgroup=f"/docker/{ID}"),
        started(10, 1, "python a.py", cgroup=f"/docker/{'f' * 64}"),
        traces=Traces(
            containers=names
            | {"docker:0123456789ab": Container("web"), f"docker:{'f' * 12}": Container("48")}
        ),
    )


@pytest.mark.parametrize(
    ("pid", "spellings"),
    [
        (5, "service:user@1000/sweep"),
        (6, "sweep sweep.service service:sweep"),
        (7, f"nlp/bert pod:nlp/bert {UIDS[0]} pod:{UIDS[0]}"),
        (9, f"web docker:web docker:0123456789ab 0123456789ab {ID} docker:{ID}"),
        (10, "docker:48"),
    ],
)
def test_a_job_is_found_as_its_own_tools_write_it(node, pid, spellings):
    assert {find_job(node, given, lambda: "bob").pids for given in spellings.split()} == {(pid,)}


@pytest.mark.parametrize(
    ("given", "error"),
    [("bert", "2 jobs"), ("service:sweep", "2 jobs"), ("48", "no job"), ("0123", "no job")],
)
def test_a_name_that_may_mean_another_job_finds_none(node, given, error):
    with pytest.raises(BadInputError, match=error):
        find_job(node, given, lambda: "root")
