"""`jobtop usage` knows what a container was given."""

import json

from tests.cluster.guest import sh, until


def test_a_container_has_its_quota_and_its_limit():
    options = "--name usage --network none --cpus 0.5 -m 100m"
    sh(f"docker run -d --init {options} localhost/job:1 python3 /app/train.py 20 20")

    def loaded():
        jobs = json.loads(sh("jobtop usage --json").stdout)["jobs"]
        return next((job for job in jobs if job["name"] == "usage" and job["memory_peak"] > 20 << 20), None)

    job = until(loaded)
    assert (job["cpus"], job["memory_limit"], job["gpus"]) == (0.5, 100 << 20, 0)
    assert (job["cpu_source"], job["peak_source"]) == ("cgroup", "cgroup")
    sh("docker rm -f usage")
