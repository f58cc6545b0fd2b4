import re
from pathlib import Path

import yaml
from msgspec.structs import replace
from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.parser import text_string_to_metric_families

from jobtop.metrics import MAX_JOBS, MAX_LIMITS, Metrics
from jobtop.snapshot import Finding, Forecast, Gpu, Limit, ProcessOnGpu
from jobtop.units import GIB, MIB
from tests.support.scripted import process, snapshot

DOCS = Path(__file__).parents[2] / "docs"
SENSORS = {
    "power": 390,
    "power_limit": 400,
    "temperature": 70,
    "ecc_uncorrected": 0,
    "throttled": ("power-cap",),
}
HOLDER = {"pids": (31877,), "processes": (ProcessOnGpu(31877, GIB, 95),)}
BUSY = snapshot(
    process(31877, "python", "--token=hunter2", job="slurm:7", rss=3 * GIB, gpu_memory=GIB, rank=3),
    jobs={"slurm:7": {"kind": "slurm", "name": "train", "limit": 4 * GIB, "oom_seconds": 90.0}},
    limits=(Limit("slurm", "slurm:7", 3 * GIB, 4 * GIB, Forecast(90, 60, None), job="slurm:7"),),
    gpus=(Gpu(0, "A100", GIB, 80 * GIB, utilization=97, **SENSORS, **HOLDER),),
    findings=(Finding("oom-soon", (31877,), "python 31877 grows", "oom-soon:7"),),
    unchecked=("stuck",),
)


def text_of(snapshot):
    registry = CollectorRegistry()
    registry.register(Metrics(snapshot))
    return generate_latest(registry).decode()


def series(snapshot, name):
    families = text_string_to_metric_families(text_of(snapshot))
    return [(s.labels, s.value) for family in families for s in family.samples if s.name == f"jobtop_{name}"]


def test_a_job_and_its_limit_have_their_figures():
    job = {"job_id": "slurm:7", "job_kind": "slurm", "job_name": "train", "user": "ml", "slurm_job_id": "7"}
    limit = {"kind": "slurm", "name": "slurm:7", "job_id": "slurm:7", "user": "ml", "slurm_job_id": "7"}
    expected = {
        "job_memory_bytes": (job, 3 * GIB),
        "job_memory_limit_bytes": (job, 4 * GIB),
        "job_gpu_memory_bytes": (job, GIB),
        "job_oom_seconds": (job, 90),
        "limit_used_bytes": (limit, 3 * GIB),
        "limit_size_bytes": (limit, 4 * GIB),
        "limit_oom_seconds": (limit, 90),
        "gpu_utilization_ratio": ({"name": "GPU0"}, 0.97),
        "gpu_throttled": ({"name": "GPU0", "reason": "power-cap"}, 1),
        "gpu_process_utilization_ratio": ({"name": "GPU0", "rank": "3", **job}, 0.95),
    }
    assert {name: series(BUSY, name) for name in expected} == {k: [v] for k, v in expected.items()}


def test_a_pod_and_its_limit_carry_its_namespace_and_its_whole_name():
    name = "bert-" + "x" * 80
    node = snapshot(
        process(1, job="pod:1"),
        process(2, job="pod:2"),
        jobs={"pod:1": {"kind": "pod", "name": name, "namespace": "nlp"}, "pod:2": {"kind": "pod"}},
        limits=tuple(Limit("cgroup", f"/pod{n}", 1, 2, job=f"pod:{n}") for n in (1, 2)),
    )
    for metric in ("job_memory_bytes", "limit_size_bytes"):
        owners = {k["job_id"]: (k.get("namespace"), k.get("pod")) for k, _ in series(node, metric)}
        assert owners == {"pod:1": ("nlp", name), "pod:2": (None, None)}


def test_two_users_units_of_one_name_have_one_id_and_two_series():
    jobs = {
        f"service:user@{uid}/sweep": {"kind": "service", "name": "sweep", "user": str(uid)} for uid in (7, 8)
    }
    node = snapshot(*(process(n, job=job) for n, job in enumerate(jobs)), jobs=jobs)
    found = {(labels["job_id"], labels["user"]) for labels, _ in series(node, "job_memory_bytes")}
    assert found == {("service:sweep", "7"), ("service:sweep", "8")}


def test_findings_are_counted_and_an_unchecked_kind_is_not_called_zero():
    counts = {labels["kind"]: value for labels, value in series(BUSY, "findings")}
    assert (counts["oom-soon"], counts["zombies"], counts.get("stuck")) == (1, 0, None)


def test_what_is_unknown_is_absent():
    unknown = snapshot(
        process(1), jobs={"train": {"gpu_memory": None}}, limits=(Limit("gpu", "GPU0", None, GIB),)
    )
    for name in ("job_gpu_memory_bytes", "job_oom_seconds", "limit_used_bytes", "limit_oom_seconds"):
        assert series(unknown, name) == []


def test_no_label_holds_a_pid_or_a_command_line():
    pids = range(70001, 70301)
    trees = snapshot(
        *(process(pid, "python", "--token=hunter2", job=f"tree:{pid}") for pid in pids),
        jobs={f"tree:{pid}": {"name": "worker.py"} for pid in pids},
        limits=(
            *(Limit("rlimit", f"RLIMIT_AS of {pid}", pid - 70000, GIB) for pid in pids),
            Limit("manual", "--limit", 1, 2, job="tree:70001"),
        ),
    )
    assert not re.search(r"70\d\d\d\b.*}|hunter2", text_of(trees))
    assert [value for _, value in series(trees, "job_memory_bytes")] == [300 * 10 * MIB]
    assert [value for labels, value in series(trees, "limit_used_bytes") if labels["kind"] == "rlimit"] == [
        300
    ]


def test_series_are_bounded_and_keep_the_urgent_and_the_total():
    jobs = {f"slurm:{n}": {"kind": "slurm", "oom_seconds": None if n else 5.0} for n in range(1000)}
    crowd = snapshot(
        *(process(n, job=job, rss=n) for n, job in enumerate(jobs)),
        jobs=jobs,
        limits=tuple(Limit("slurm", job, 1, 2) for job in jobs),
    )
    memory = {labels["job_id"]: value for labels, value in series(crowd, "job_memory_bytes")}
    assert (len(memory), sum(memory.values())) == (MAX_JOBS + 1, sum(range(1000)))
    assert {"slurm:0", "slurm:999", "other"} <= memory.keys()
    assert len(series(crowd, "limit_size_bytes")) == MAX_LIMITS


def test_a_passing_command_starts_no_series():
    passing = snapshot(process(9, "grep", job="tree:9", rss=MIB), jobs={"tree:9": {"name": "grep"}})
    young = replace(passing, clock=passing.jobs[0].start_time + 1)
    assert 'job_name="grep"' not in text_of(young)
    assert 'job_name="grep"' in text_of(replace(young, clock=young.clock + 60))


def test_a_hostile_name_stays_one_label():
    named = snapshot(process(1), jobs={"train": {"name": 'a"} 1\nfake{b="\\\udcff'}})
    [(labels, _)] = series(named, "job_memory_bytes")
    assert labels["job_name"] == 'a"} 1 fake{b="\\?'


def test_the_docs_list_every_metric_and_the_rules_use_no_other():
    def names(text):
        return set(re.findall(r"\bjobtop_[a-z_]+", text))

    rules = yaml.safe_load((DOCS / "deploy/alerts.yml").read_text())["groups"][0]["rules"]
    assert names((DOCS / "prometheus.md").read_text()) == names(text_of(BUSY))
    assert names(" ".join(rule["expr"] for rule in rules)) <= names(text_of(BUSY))
