"""`jobtop run` around a container's client."""

import json

from tests.cluster.guest import sh

MIB = 1 << 20


def run(engine):
    job = f"{engine} run --rm --network none -m 100m localhost/job:1 python3 /app/train.py 20"
    result = sh(f"jobtop run --record /root/{engine}-client.jobtop -- {job}", check=False)
    assert result.returncode == 137
    return result.stderr, json.loads(sh(f"jobtop report --json /root/{engine}-client.jobtop").stdout)


def test_the_memory_of_dockers_client_is_not_the_jobs():
    log, report = run("docker")
    assert "docker is only a client" in log
    assert not any(claim in log for claim in ("peak", "limit", "no OOM kill"))
    assert (report["peak_memory"], report["limit"]) == (None, None)


def test_a_podman_container_is_followed_to_its_oom_kill():
    log, report = run("podman")
    assert (report["cause"], report["limit"]) == ("oom-killed", 100 * MIB), log
