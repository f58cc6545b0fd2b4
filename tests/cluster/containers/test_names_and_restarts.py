"""Containers and units go by their names, and a kill that will be undone says how to stop them."""

import json
import re
from functools import partial
from pathlib import Path

import pytest

from tests.cluster.guest import script, sh, snapshot, until

IDLE = "localhost/job:1 python3 /app/train.py 5 5"
DOCS = Path(__file__).parents[3] / "docs"


def job_named(name, user=None):
    return next((job for job in snapshot(user=user)["jobs"] if job["name"] == name), None)


def await_job(name):
    return until(partial(job_named, name))


def await_output(command, user=None):
    return until(lambda: sh(command, user, check=False).stdout).strip()


def plan(what, user=None):
    return sh(f"jobtop kill {what} --dry-run", user).stdout


def stop_command(text):
    """The command in the first line of a plan."""
    return re.search("`(.*)`", text.splitlines()[0])[1]


@pytest.mark.parametrize("runtime", ["docker", "podman"])
def test_a_container_comes_back_as_the_plan_says_and_its_command_stops_it(runtime):
    name = f"{runtime}-always"
    full = sh(f"{runtime} run -d --init --name {name} --network none --restart always {IDLE}").stdout.strip()
    first = await_job(name)
    assert first["id"] == f"{runtime}:{full[:12]}"
    said = sh(f"jobtop kill --job {name} --yes --grace 1").stdout
    assert said.startswith(f"{runtime.title()} will start {name} again")
    until(lambda: (job := job_named(name)) and job["start_time"] > first["start_time"])
    sh(stop_command(said))
    assert not job_named(name)


def test_there_is_no_warning_for_a_container_that_stays_dead_nor_for_what_exec_added():
    sh(f"docker run -d --name once --network none {IDLE}")
    assert "again" not in plan("--job once")
    sh(f"docker run -d --init --name visited --network none --restart always {IDLE}")
    sh("docker exec -d visited sleep 987")
    assert "again" not in plan(await_output("pgrep -fx 'sleep 987'"))
    sh("docker rm -f once visited")


def test_a_member_of_the_docker_group_sees_names_and_others_see_why_they_do_not():
    sh(f"usermod -aG docker bob; docker run -d --name shared --network none {IDLE}")
    assert job_named("shared", "bob")
    assert not job_named("shared", "alice")
    assert re.search("containers +limited", sh("jobtop doctor", "alice").stdout)
    sh("docker rm -f shared")


def test_a_rootless_container_is_named_and_root_can_stop_it():
    sh("loginctl enable-linger alice")
    # The box covers parts of /proc, and the kernel then lets no user mount another.
    options = "--pid host --name rootless --network none --restart always"
    sh(f"podman load -qi /var/images/job.tar && podman run -d {options} {IDLE}", "alice")
    job = await_job("rootless")
    assert job["user"] == "alice"
    assert stop_command(plan("--job rootless", "alice")) == "podman stop rootless"
    said = plan(f"--job {job['id']}")
    assert said.startswith("Podman will start rootless again")
    sh(stop_command(said))
    assert not job_named("rootless")


def test_containerd_s_own_containers_are_named():
    sh("ctr -n lab images import /var/images/job.tar")
    label = "--label containerd.io/restart.status=running"
    sh(f"ctr -n lab run -d {label} localhost/job:1 plain python3 /app/train.py 5 5")
    assert await_job("plain")["id"] == "containerd:lab/plain"
    assert stop_command(plan("--job plain")) == "nerdctl --namespace lab stop plain"
    sh("ctr -n lab containers label plain containerd.io/restart.status=stopped")
    until(lambda: not job_named("plain"))


def test_a_container_in_a_unit_is_stopped_through_the_unit():
    run = f"podman run --rm -d --name in-unit --network none --cgroups split --sdnotify conmon {IDLE}"
    sh(f"systemd-run -u quadlet -p Restart=always -p Type=notify -p NotifyAccess=all -p Delegate=yes {run}")
    await_job("in-unit")
    assert stop_command(plan("--job in-unit")) == "systemctl stop quadlet.service"
    sh("systemctl kill -s KILL quadlet; systemctl stop quadlet")


def test_a_unit_comes_back_as_the_plan_says_and_its_command_stops_it():
    sh(f"systemd-run -u trainer --uid alice -p Restart=always python3 {script('trainer.py')} 5 5")
    [pid] = await_job("trainer")["pids"]
    assert plan(pid).startswith("systemd will start trainer.service again (Restart=always)")
    said = json.loads(sh("jobtop kill --job service:trainer --yes --json").stdout)["notes"][0]
    until(lambda: (job := job_named("trainer")) and job["pids"] != [pid])
    sh(stop_command(said))
    assert not job_named("trainer")


def test_two_users_units_of_one_name_are_not_confused():
    sh("loginctl enable-linger alice bob")
    for user in ("alice", "bob"):
        sh(f"systemd-run --user -u sweep -p Restart=always python3 {script('sweep.py')} 5 5", user)
    for user in ("alice", "bob"):
        said = plan("--job service:sweep", user)
        assert re.findall(r"\d+ (alice|bob) ", said) == [user]
        assert stop_command(said) == "systemctl --user stop sweep.service"
    assert "2 jobs" in sh("jobtop kill --job service:sweep --yes", check=False).stderr
    assert not {"systemd", "(sd-pam)"} & {job["name"] for job in snapshot()["jobs"]}
    said = plan("--job service:sweep --user bob")
    assert said.startswith("systemd will start")
    sh(stop_command(said))
    assert [job["user"] for job in snapshot()["jobs"] if job["name"] == "sweep"] == ["alice"]
    sh("systemctl --user stop sweep", "alice")


def test_from_a_container_doctor_says_when_it_is_blind_and_tracing_rights_cure_that():
    sh(f"docker run -d --name limited -m 123m --network none {IDLE}")
    run = "docker run --rm --network none --pid host"
    assert re.search("cgroups +limited .*blind", sh(f"{run} localhost/job:1 jobtop doctor").stdout)
    seen = json.loads(sh(f"{run} --cap-add SYS_PTRACE localhost/job:1 jobtop snapshot --json").stdout)
    assert [job["limit"] for job in seen["jobs"] if job["name"] == "limited"] == [123 << 20]
    sh("docker rm -f limited")


def test_the_manual_s_recorder_unit_records():
    [unit] = re.findall(r"```ini\n(.*?)```", (DOCS / "recording.md").read_text(), re.DOTALL)
    sh("loginctl enable-linger bob")
    sh("mkdir -p .local/bin .config/systemd/user && ln -sf /usr/local/bin/jobtop .local/bin", "bob")
    sh("cat > ~/.config/systemd/user/jobtop-record.service", "bob", stdin=unit)
    sh("systemctl --user enable --now jobtop-record", "bob")
    file = await_output("find /home/bob -name '*.jobtop'")
    assert json.loads(await_output(f"jobtop report {file} --json", "bob"))["summary"]
    sh("systemctl --user disable --now jobtop-record", "bob")
    assert sh("systemctl --user show -p Result --value jobtop-record", "bob").stdout == "success\n"
