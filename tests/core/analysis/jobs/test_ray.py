"""A Ray cluster on one node is one job. Made-up samples have the tree and the titles that Ray gives it."""

from msgspec.structs import replace

from tests.support.samples import Machine
from tests.support.typed import INIT, started

RAY = "/venv/lib/python3.12/site-packages/ray"


def cluster(first, parent, **fields):
    """The daemons that pid `first - 1` starts, and then the raylet's children."""
    session = f"/tmp/ray/session_2026-01-05_10-00-00_123456_{first - 1}"
    lines = [
        f"{RAY}/core/src/ray/gcs/gcs_server --log_dir={session}/logs",
        f"python -u {RAY}/autoscaler/_private/monitor.py --logs-dir={session}/logs",
        "python -m ray.util.client.server --address=127.0.0.1:6379",
        f"python {RAY}/dashboard/dashboard.py --temp-dir=/tmp/ray --session-dir={session}",
        f"python -u {RAY}/_private/log_monitor.py --logs-dir={session}/logs",
        f"{RAY}/core/src/ray/raylet/raylet --raylet_socket_name={session}/sockets/raylet",
    ]
    daemons = [started(pid, parent, line, **fields) for pid, line in enumerate(lines, first)]
    below = [f"python -u {RAY}/dashboard/agent.py --session-dir={session}", "ray::IDLE", "ray::Trainer.fit"]
    return daemons + [started(pid, daemons[-1], line) for pid, line in enumerate(below, first + len(lines))]


def jobs(snapshot):
    return {job.id: (job.name, sorted(job.pids)) for job in snapshot.jobs if job.kind != "system"}


def test_each_cluster_that_ray_start_left_is_one_job_without_what_only_reads_its_logs():
    script = {"session": 5, "group": 5}
    reader = started(40, 1, "python plot.py --logs=/tmp/ray/session_2026-01-05_10-00-00_123456_10/logs")
    assert jobs(Machine().tick(INIT, *cluster(11, 1, **script), *cluster(21, 1, **script), reader)) == {
        "ray:10": ("ray", list(range(11, 20))),
        "ray:20": ("ray", list(range(21, 30))),
        "tree:40": ("plot.py", [40]),
    }


def test_a_cluster_leaves_the_script_that_started_it_when_ray_start_ends():
    machine, script = Machine(), started(5, 1, "bash up.sh")
    start = started(10, script, "python /venv/bin/ray start --head")
    processes = cluster(11, start)
    assert list(jobs(machine.tick(INIT, script, start, *processes))) == ["tree:5"]
    adopted = [replace(process, ppid=1) if process.ppid == 10 else process for process in processes]
    assert jobs(machine.tick(INIT, script, *adopted)) == {
        "tree:5": ("up.sh", [5]),
        "ray:10": ("ray", list(range(11, 20))),
    }


def test_a_cluster_that_a_script_started_for_itself_is_part_of_that_scripts_job():
    driver = started(10, 1, "python tune.py")
    assert jobs(Machine().tick(INIT, driver, *cluster(11, driver))) == {
        "tree:10": ("tune.py", list(range(10, 20)))
    }


def test_another_user_cannot_join_a_cluster():
    ours = cluster(11, 1, session=5, group=5)
    other = replace(ours[0], pid=30, uid=1001, start_time=ours[-1].start_time + 1)
    assert jobs(Machine().tick(INIT, *ours, other))["ray:10"] == ("ray", list(range(11, 20)))
