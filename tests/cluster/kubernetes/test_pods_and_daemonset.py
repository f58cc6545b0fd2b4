"""Pods go by their names, on the node and from the DaemonSet that the manual ships."""

import json
import re
from pathlib import Path

import yaml
from prometheus_client.parser import text_string_to_metric_families

from tests.cluster.guest import pod, pod_status, sh, snapshot, until

DOCS = Path(__file__).parents[3] / "docs"


def running(*names):
    until(lambda: all(pod_status(name)["phase"] == "Running" for name in names))


def test_pods_go_by_their_names_and_the_plan_s_command_stops_one():
    for name in ("bert-a", "bert-b"):
        pod(name, ["python3", "/app/train.py", 5, 5], restart="Always")
    running("bert-a", "bert-b")
    jobs = {job["name"]: job for job in snapshot()["jobs"]}
    uid = sh("kubectl get pod bert-a -o jsonpath={.metadata.uid}").stdout
    assert (jobs["bert-a"]["id"], jobs["bert-b"]["namespace"]) == (f"pod:{uid}", "default")
    for given in ("default/bert-a", f"pod:{uid}"):
        targets = json.loads(sh(f"jobtop kill --job {given} --dry-run --json").stdout)["targets"]
        assert sorted(targets) == sorted(jobs["bert-a"]["pids"])
    warning = sh("jobtop kill --job bert-a --dry-run").stdout.splitlines()[0]
    assert warning.startswith("Kubernetes may start pod bert-a again")
    assert sh(f"jobtop kill {max(jobs['bert-a']['pids'])} --dry-run").stdout.startswith(warning)
    sh(re.search("`(.*)`", warning)[1])
    assert {"bert-a", "bert-b"} & {job["name"] for job in snapshot()["jobs"]} == {"bert-b"}
    sh("kubectl delete pod bert-b --wait=false")


def test_the_daemonset_forecasts_another_pod_s_limit_and_labels_it():
    manifest = yaml.safe_load((DOCS / "deploy/daemonset.yml").read_text())
    [container] = manifest["spec"]["template"]["spec"]["containers"]
    # It listens only on loopback here, where the kubelet's probe cannot reach it.
    container["command"] = [word.replace("0.0.0.0", "127.0.0.1") for word in container["command"]]
    container["image"] = "localhost/job:1"
    del container["readinessProbe"]
    sh("kubectl apply --validate=false -f -", stdin=json.dumps(manifest))
    sh("kubectl rollout status ds/jobtop --timeout 200s")
    pod("leaky", ["python3", "/app/train.py", 1.2, 170])

    def forecast():
        text = sh("kubectl exec ds/jobtop -- wget -qO- 127.0.0.1:9784/metrics", check=False).stdout
        samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
        ours = {
            s.name: s for s in samples if s.labels.get("pod") == "leaky" and s.labels.get("kind") != "shm"
        }
        return "jobtop_job_oom_seconds" in ours and ours

    series = until(forecast, 240)
    assert series["jobtop_job_memory_limit_bytes"].value == 200 << 20
    assert series["jobtop_limit_oom_seconds"].labels["namespace"] == "default"
    doctor = sh("kubectl exec ds/jobtop -- jobtop doctor").stdout
    assert re.search("cgroups +ok", doctor), doctor
    assert sh("kubectl exec ds/jobtop -- jobtop kill --job leaky --yes", check=False).returncode == 3
    sh("kubectl delete ds/jobtop pod/leaky --wait=false")


def test_the_manual_s_via_reaches_each_pod():
    for name in ("train-0", "train-1"):
        pod(name, ["python3", "/app/train.py", 5, 5])
    running("train-0", "train-1")
    lines = sh("jobtop --host 'train-[0-1]' --via 'kubectl exec -i {host} --' snapshot --json").stdout
    assert sorted(json.loads(line)["host"] for line in lines.splitlines()) == ["train-0", "train-1"]
    sh("kubectl delete pod train-0 train-1 --wait=false")
