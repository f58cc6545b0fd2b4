"""Runs commands in the guest, as root or in a user's own login."""

import json
import subprocess
import time
from pathlib import Path

APP = Path("/srv/app")


def sh(command, user=None, check=True, stdin=""):
    """Run a shell command, through ssh if a user is given, so that it gets a session of its own."""
    shell = ["ssh", f"{user}@localhost"] if user else ["bash", "-c"]
    result = subprocess.run([*shell, command], input=stdin, capture_output=True, text=True, check=False)
    assert not (check and result.returncode), (
        f"{command}: {result.returncode}\n{result.stdout}{result.stderr}"
    )
    return result


def snapshot(options="", user=None):
    return json.loads(sh(f"jobtop snapshot --json {options}", user).stdout)


def until(condition, seconds=120):
    """Return the first true value of `condition`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up after {seconds} s"
        time.sleep(0.5)
    return value


def script(name, source=None):
    """Put a Python script where users and pods can read it. By default it is the rig's `leak`."""
    (APP / name).parent.mkdir(parents=True, exist_ok=True)
    (APP / name).write_text(source or Path("/usr/local/bin/leak").read_text())
    return APP / name


def sbatch(options, command, user="alice"):
    """Submit a job, and return its number."""
    return sh(f"sbatch --parsable {options}", user, stdin=f"#!/bin/sh\n{command}\n").stdout.strip()


def pod(name, command, restart="Never", **container):
    """Start a pod with a 200M limit. /results and /srv/app are the node's, and /data is a tmpfs."""
    volumes = {
        "/results": {"name": "results", "hostPath": {"path": "/results", "type": "DirectoryOrCreate"}},
        str(APP): {"name": "app", "hostPath": {"path": str(APP), "type": "DirectoryOrCreate"}},
        "/data": {"name": "data", "emptyDir": {"medium": "Memory"}},
    }
    train = {
        "name": "train",
        "image": "localhost/job:1",
        "command": [str(word) for word in command],
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "resources": {"limits": {"memory": "200Mi"}, "requests": {"memory": "100Mi"}},
        "volumeMounts": [{"name": volume["name"], "mountPath": path} for path, volume in volumes.items()],
    }
    spec = {
        "restartPolicy": restart,
        "terminationGracePeriodSeconds": 3,
        "volumes": list(volumes.values()),
        "containers": [train | container],
    }
    manifest = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}
    sh("kubectl apply --validate=false -f -", stdin=json.dumps(manifest))


def pod_status(name):
    return json.loads(sh(f"kubectl get pod {name} -o json").stdout)["status"]
