"""What a pod's log and its recording say of its end."""

import json

from tests.cluster.guest import pod, pod_status, script, sh, until

STUBBORN = "import signal, time; signal.signal(15, signal.SIG_IGN); time.sleep(999)"
STAGE = """
import time
with open("/data/set", "wb", buffering=0) as file:
    while True:
        file.write(b"x" * (1 << 20))
        time.sleep(0.15)
"""


def recorded(*command):
    return ["jobtop", "run", "--record", "/results/%h.jobtop", "--", *command]


def report(name):
    return json.loads(sh(f"jobtop report --json /results/{name}.jobtop").stdout)


def failed(name):
    until(lambda: pod_status(name)["phase"] == "Failed")
    return pod_status(name)["containerStatuses"][0]["state"]["terminated"]


def test_a_pod_that_fails_its_probe_is_told_of_the_sigterm():
    # It fails only once jobtop has recorded something.
    check = {"command": ["sh", "-c", "! test -s /results/probed.jobtop-journal"]}
    probe = {"exec": check, "periodSeconds": 2, "failureThreshold": 2, "timeoutSeconds": 10}
    pod("probed", recorded("python3", script("probed.py", STUBBORN)), livenessProbe=probe)
    end, found = failed("probed"), report("probed")
    assert end["exitCode"] == 137
    assert "received SIGTERM from outside the container" in end["message"]
    assert (found["cause"], found["signal"], found["stop_signal"]) == ("unknown", None, 15)
    assert "s before the end, from outside the container" in found["verdict"][0]
    assert "%) of the 200M limit" in found["verdict"][0]


def test_after_a_restart_the_report_opens_with_the_death():
    once = "[ -e /results/once ] && exec sleep 999; touch /results/once; exec python3 /app/train.py 40"
    pod("again", recorded("sh", "-c", once), restart="Always")
    until(lambda: "--part 2" in sh("jobtop report /results/again.jobtop", check=False).stdout)
    running = report("again")
    sh("kubectl delete pod again")
    for found in running, report("again"):
        assert found["cause"] == "oom-killed"
        assert "OOM-killed python3" in found["verdict"][0]


def test_when_a_tmpfs_fills_the_limit_the_job_dies_and_jobtop_says_why():
    pod("copier", recorded("python3", script("copier.py", STAGE)))
    until(lambda: pod_status("copier")["phase"] == "Running")
    findings = json.loads(sh("jobtop check --json --seconds 14 --kind oom-soon", check=False).stdout)[
        "findings"
    ]
    assert len([finding for finding in findings if "copier" in finding["summary"]]) == 1
    assert "the kernel OOM-killed python3" in failed("copier")["message"]
    assert "tmpfs" in report("copier")["summary"]
