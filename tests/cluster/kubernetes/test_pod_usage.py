"""`jobtop usage` knows what a pod was given."""

import json

from tests.cluster.guest import pod, sh, until


def test_a_pod_has_its_limits():
    limits = {"cpu": "500m", "memory": "100Mi"}
    pod(
        "usage",
        ["python3", "/app/train.py", 20, 20],
        resources={"limits": limits, "requests": {"cpu": "10m"}},
    )

    def loaded():
        jobs = json.loads(sh("jobtop usage --json --job usage", check=False).stdout or '{"jobs": []}')["jobs"]
        return next((job for job in jobs if job["memory_peak"] > 20 << 20), None)

    job = until(loaded)
    assert (job["cpus"], job["memory_limit"]) == (0.5, 100 << 20)
    assert (job["cpu_source"], job["peak_source"]) == ("cgroup", "cgroup")
    sh("kubectl delete pod usage --wait=false")
