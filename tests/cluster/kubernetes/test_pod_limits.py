"""A pod's own /dev/shm is a limit, and a pod and its container are one."""

import json
import subprocess

from tests.cluster.guest import pod, pod_status, script, until

FILL = """import sys, time
with open(sys.argv[1], "wb", buffering=0) as file:
    while True:
        file.write(b"x" * (1 << 20))
        time.sleep(0.4)
"""


def test_a_pod_that_fills_its_dev_shm_is_told_so_from_outside_and_inside():
    pod("fills-shm", ["jobtop", "run", "--", "python3", script("fill_shm.py", FILL), "/dev/shm/batch"])
    with subprocess.Popen(["jobtop", "watch", "--json", "--count", "120"], stdout=subprocess.PIPE) as watch:
        for seen in map(json.loads, watch.stdout):
            jobs = {p["job"] for p in seen["processes"] if "/dev/shm/batch" in p["command"]}
            own = {it["kind"]: it for it in seen["limits"] if it["job"] in jobs}
            if own.get("shm", {}).get("used", 0) > 45 << 20:
                break
        watch.terminate()
    assert sorted((it["kind"], it["limit"] >> 20) for it in seen["limits"] if it["job"] in jobs) == [
        ("cgroup", 200),
        ("shm", 64),
    ]
    found = [f["id"] for f in seen["findings"] if f["job"] in jobs and f["kind"] == "oom-soon"]
    assert found == [f"oom-soon:{own['shm']['name']}"]
    log = until(lambda: pod_status("fills-shm")["containerStatuses"][0]["state"].get("terminated"))["message"]
    assert "(64M) runs out" in log
    assert "of the 64M of /dev/shm was in use" in log
    assert "reaches its 200M limit" not in log
