import json
import os
import re
import shutil
import socket
import subprocess
import urllib.error
import urllib.request
from pathlib import Path

import psutil
import pytest
import yaml

from tests.support.hosts import free_port
from tests.support.needs import needs_program
from tests.support.processes import JOBTOP, run_jobtop, wait_until

DEPLOY = Path(__file__).parents[3] / "docs/deploy"
ONLY_PYTEST = "-p", os.getpid()  # a whole machine takes longer to sample
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def fetch(url):
    with _DIRECT.open(url, timeout=30) as response:
        return response.read().decode()


def serving(spawn, *options):
    server = spawn.command(
        JOBTOP, "metrics", "--listen", 0, "--interval", 0.2, *options, stderr=subprocess.PIPE
    )
    return server, re.search(r"http://([^/]+)", server.stderr.readline())[1]


def sampled_at(text):
    return float(re.search(r"^jobtop_sample_timestamp_seconds (\S+)$", text, re.MULTILINE)[1])


def test_metrics_prints_once_with_a_real_jobs_memory(spawn):
    result = run_jobtop("metrics", "-p", spawn("ballast", 64, 0).pid)
    [size] = re.findall(r'^jobtop_job_memory_bytes\{.*"ballast.py".*\} (\S+)$', result.stdout, re.MULTILINE)
    assert 64 << 20 < float(size) < 128 << 20
    assert result.returncode == 0


def test_listen_is_on_loopback_and_serves_fresh_metrics_and_nothing_else(spawn):
    server, address = serving(spawn, "-p", spawn.command("sleep", "60").pid)
    assert [c.laddr.ip for c in psutil.Process(server.pid).net_connections()] == ["127.0.0.1"]
    first = sampled_at(fetch(f"http://{address}/metrics"))
    wait_until(lambda: sampled_at(fetch(f"http://{address}/metrics")) > first)
    lines = fetch(f"http://{address}/../../etc/passwd").splitlines()
    assert all(re.match("(# HELP |# TYPE |)jobtop_", line) for line in lines)
    server.terminate()
    assert server.wait() == 0


def test_a_textfile_is_always_whole_and_is_kept_up_to_date(spawn, tmp_path):
    file = tmp_path / "jobtop.prom"
    writer = spawn.command(JOBTOP, "metrics", *ONLY_PYTEST, "--textfile", file, "--interval", 0.05)
    wait_until(file.exists)
    times = set()
    wait_until(lambda: times.add(sampled_at(file.read_text())) or len(times) > 10, every=0.001)
    writer.terminate()
    assert writer.wait() == 0


def test_a_textfile_that_cannot_be_written_for_a_while_is_reported_and_comes_back(spawn, tmp_path):
    folder = tmp_path / "here"
    folder.mkdir()
    options = *ONLY_PYTEST, "--textfile", folder / "a.prom", "--interval", 0.05
    writer = spawn.command(JOBTOP, "metrics", *options, stderr=subprocess.PIPE)
    wait_until((folder / "a.prom").exists)
    folder.rename(tmp_path / "away")
    assert "No such file" in writer.stderr.readline()
    folder.mkdir()
    wait_until((folder / "a.prom").exists)


def test_seconds_ends_it_and_leaves_only_the_file(tmp_path):
    result = run_jobtop("metrics", *ONLY_PYTEST, "--textfile", tmp_path / "a.prom", "--seconds", 0)
    assert result.returncode == 0
    assert [file.name for file in tmp_path.iterdir()] == ["a.prom"]


def test_a_textfile_replaces_only_earlier_metrics(tmp_path):
    recording, others, own = tmp_path / "a.jobtop", tmp_path / "backup.prom", tmp_path / "jobtop.prom"
    shutil.copy(Path(__file__).parents[2] / "recordings/format-1.jobtop", recording)
    others.write_text("# HELP backup_age_seconds Of the last backup.\n")
    for file in recording, others:
        before = file.read_bytes()
        result = run_jobtop("metrics", *ONLY_PYTEST, "--textfile", file, "--seconds", 0)
        assert (result.returncode, file.read_bytes()) == (2, before)
        assert "would overwrite a file that is not jobtop's metrics" in result.stderr
    own.touch()
    for _ in "empty", "its own":
        assert run_jobtop("metrics", *ONLY_PYTEST, "--textfile", own, "--seconds", 0).returncode == 0


def test_a_place_that_cannot_be_used_is_one_line_of_error(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for option, value, cause in [
            ("--listen", taken.getsockname()[1], "in use"),
            ("--listen", "99999", "ADDR"),
            ("--textfile", tmp_path, "not a regular file"),
            ("--textfile", tmp_path / "absent/a.prom", "No such file"),
        ]:
            result = run_jobtop("metrics", *ONLY_PYTEST, option, value)
            assert (result.returncode, result.stderr.count("\n")) == (2, 1)
            assert cause in result.stderr


def test_the_daemonset_runs_a_command_that_jobtop_takes():
    [container] = yaml.safe_load((DEPLOY / "daemonset.yml").read_text())["spec"]["template"]["spec"][
        "containers"
    ]
    arguments = [re.sub(r"^0\.0\.0\.0:\d+", "127.0.0.1:0", word) for word in container["command"][1:]]
    assert run_jobtop(*arguments, "--seconds", 0).returncode == 0


@pytest.mark.component
def test_promtool_accepts_the_metrics_and_the_rules():
    promtool = needs_program("promtool")
    metrics = run_jobtop("metrics").stdout
    assert "jobtop_limit_used_bytes{" in metrics
    subprocess.run([promtool, "check", "metrics"], input=metrics, text=True, check=True)
    subprocess.run([promtool, "check", "rules", "--lint-fatal", DEPLOY / "alerts.yml"], check=True)


@pytest.mark.component
def test_each_rule_fires_and_an_old_forecast_stops_firing(tmp_path):
    def firing(instance, *names):
        return {
            "expr": f'count by (alertname) (ALERTS{{alertstate="firing",instance="{instance}"}})',
            "eval_time": "20m",
            "exp_samples": [{"labels": f'{{alertname="Jobtop{name}"}}', "value": 1} for name in names],
        }

    series = {
        f'jobtop_findings{{instance="live",kind="{kind}"}}': "1x20"
        for kind in ("oom-killed", "gpu-unavailable", "gpu-fault", "orphans")
    }
    for instance, step in (("live", 60), ("dead", 0)):
        series[f'jobtop_sample_timestamp_seconds{{instance="{instance}"}}'] = f"0+{step}x20"
        series |= {f'jobtop_{of}_oom_seconds{{instance="{instance}"}}': "300x20" for of in ("limit", "job")}
    test = {
        "interval": "1m",
        "input_series": [{"series": name, "values": values} for name, values in series.items()],
        "promql_expr_test": [
            firing("live", "OomImminent", "JobOomSoon", "OomKilled", "GpuUnavailable", "GpuFault", "Waste"),
            firing("dead", "Stale"),
        ],
    }
    file = tmp_path / "test.yml"
    file.write_text(yaml.safe_dump({"rule_files": [str(DEPLOY / "alerts.yml")], "tests": [test]}))
    subprocess.run([needs_program("promtool"), "test", "rules", file], check=True)


@pytest.mark.component
def test_a_real_prometheus_fires_the_shipped_rule_for_a_real_leak(spawn, tmp_path):
    prometheus, web = needs_program("prometheus"), f"127.0.0.1:{free_port()}"
    _, leaking = serving(spawn, "-p", spawn("leak", 4, 400).pid, "--limit", "600M")
    _, steady = serving(spawn, "-p", spawn("ballast", 64, 0).pid, "--limit", "600M")
    settings = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [str(DEPLOY / "alerts.yml")],
        "scrape_configs": [{"job_name": "jobtop", "static_configs": [{"targets": [leaking, steady]}]}],
    }
    (tmp_path / "prometheus.yml").write_text(yaml.safe_dump(settings))
    spawn.command(
        prometheus,
        f"--config.file={tmp_path}/prometheus.yml",
        f"--storage.tsdb.path={tmp_path}/data",
        f"--web.listen-address={web}",
    )

    def firing():
        try:
            alerts = json.loads(fetch(f"http://{web}/api/v1/alerts"))["data"]["alerts"]
        except urllib.error.URLError:  # it is still starting
            return []
        return [a for a in alerts if a["state"] == "firing" and a["labels"].get("name") == "--limit"]

    [alert] = wait_until(firing, 100, every=0.5)
    assert (alert["labels"]["alertname"], alert["labels"]["instance"]) == ("JobtopOomImminent", leaking)
    assert re.search(r"--limit is full in about \d", alert["annotations"]["summary"])
