"""Who is in which job. Made-up samples stand in for pods, containers, systemd and reused pids."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from jobtop.analysis.jobs.cgroup_names import owner_of
from jobtop.sample.process import Launch, ProcessId
from tests.support.samples import Machine, by_pid
from tests.support.typed import INIT, ROOT, STEP, started

ID = "0123456789ab" + "c" * 52
UID = "11111111-2222-3333-4444-555555555555"
SLURM = {"SLURM_JOB_ID": "7"}


def jobs(snapshot):
    return {job.id: sorted(job.pids) for job in snapshot.jobs if job.id != "system"}


def grouped(*processes, **fields):
    return jobs(Machine().tick(INIT, *processes, **fields))


@pytest.mark.parametrize(
    ("path", "job"),
    [
        (f"/kubepods/burstable/pod{UID}/{ID}", f"pod:{UID}"),
        (f"/kubepods.slice/kubepods-pod{UID.replace('-', '_')}.slice/docker-{ID}.scope", f"pod:{UID}"),
        (f"/system.slice/containerd.service/kubepods-pod{UID}.slice:cri-containerd:{ID}", f"pod:{UID}"),
        (f"/docker/{ID}/kubepods/pod{'a' * 32}/{ID}", f"pod:{'a' * 32}"),
        (f"/kubepods/pod{UID}/{ID}/docker/{ID}", "docker:0123456789ab"),
        (f"/../../docker-{ID}.scope", "docker:0123456789ab"),
        (f"/user.slice/user@1000.service/user.slice/libpod-{ID}.scope/container", "podman:0123456789ab"),
        (f"/machine.slice/libpod-conmon-{ID}.scope", None),
        ("/slurm_node1/uid_1000/job_7/step_0/task_1", "slurm:7"),
        ("/system.slice/node1_slurmstepd.scope/job_7/step_batch/user/task_0", "slurm:7"),
        ("/system.slice/vllm.service", "service:vllm"),
        ("/user.slice/user@1000.service/app.slice/train@2.service/payload", "service:user@1000/train@2"),
        ("/user.slice/user@1000.service/app.slice/tmux-spawn-1.scope", None),
        ("/system.slice/ssh.service", None),
        ("/user.slice/user-1000.slice/session-3.scope", None),
        (None, None),
    ],
)
def test_a_cgroup_path_names_its_job(path, job):
    owner = owner_of(path)
    assert (owner and owner.id) == job


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("python3.11 -u -W ignore -X dev /work/train.py --data a.py", "train.py"),
        ("python -m lightning.run", "lightning.run"),
        ("python -c pass", "python"),
        ("julia -t 4 --project=. fit.jl", "fit.jl"),
        ("julia --load=/hooks/julia/startup.jl fit.jl", "fit.jl"),
        ("java -cp lib -jar /opt/sim.jar", "sim.jar"),
        ("bash -o pipefail ./run.sh", "run.sh"),
        ("/opt/gromacs/bin/a_very_long_program_name -v", "a_very_long_program_name"),
        ("python /venv/bin/torchrun --nproc-per-node 8 train.py", "train.py"),
    ],
)
def test_a_job_is_named_for_its_script(line, name):
    (job,) = Machine().tick(started(10, 1, line)).jobs
    assert job.name == name


def test_a_wrapper_leaves_the_naming_to_what_it_runs():
    machine, wrapper = Machine(), started(10, 1, "uv run train.py")
    machine.tick(wrapper)
    (job,) = machine.tick(wrapper, started(11, wrapper, "python train.py")).jobs
    assert (job.id, job.name) == ("tree:10", "train.py")


def test_each_command_typed_at_a_shell_is_a_job_and_a_pipeline_is_one():
    sshd = started(5, 1, "/usr/sbin/sshd -D", **ROOT)
    shell = started(10, sshd, "-bash", terminal=1, session=10, group=10)
    first = started(11, shell, "python a.py", group=11)
    rest = started(12, shell, "tee log", group=11), started(13, first, "python b.py")
    assert grouped(sshd, shell, first, *rest, started(14, shell, "vim", group=14)) == {
        "tree:10": [10],
        "tree:11": [11, 12, 13],
        "tree:14": [14],
    }


def test_system_holds_the_systems_services_and_not_all_that_root_runs():
    api = started(7, 1, "python api.py", cgroup="/system.slice/api.service", **ROOT)
    assert grouped(
        started(5, 1, "/usr/sbin/rsyslogd", cgroup="/system.slice/rsyslog.service", **ROOT),
        started(6, 1, "/usr/bin/containerd", cgroup="/system.slice/containerd.service", **ROOT),
        api,
        started(8, api, "python api.py", cgroup="/system.slice/api.service", **ROOT),
        started(9, 1, "python train.py", **ROOT),
        started(10, 1, "/usr/sbin/rsyslogd"),
    ) == {"service:api": [7, 8], "tree:9": [9], "tree:10": [10]}


def test_a_container_is_one_job_from_outside_and_plain_trees_from_inside():
    inside = {"cgroup": f"/docker/{ID}"}
    processes = started(10, 0, "python a.py", **inside), started(11, 0, "python b.py", **inside)
    assert grouped(*processes) == {"docker:0123456789ab": [10, 11]}
    assert grouped(*processes, own_cgroup=f"/docker/{ID}") == {"tree:10": [10], "tree:11": [11]}


def test_the_script_that_runs_jobtop_is_no_part_of_what_else_it_started():
    script = started(10, 1, "bash ci.sh")
    others = started(11, script, "python a.py"), started(12, script, "python /bin/jobtop")
    assert grouped(script, *others, own_pid=12) == {"tree:10": [10], "tree:11": [11], "tree:12": [12]}


def test_trees_are_drawn_afresh_when_a_recorders_history_gives_way():
    machine, script = Machine(), started(10, 1, "bash ci.sh")
    work = started(11, script, "python a.py")
    machine.tick(INIT, script, work, own_pid=99)
    own = started(12, script, "python -m jobtop_tui")
    helper = started(13, own, "python nvml_child", name="jobtop-nvml")
    snapshot = machine.tick(INIT, script, work, own, helper, own_pid=12)
    assert {job.name: sorted(job.pids) for job in snapshot.jobs} == {
        "system": [1],
        "ci.sh": [10],
        "a.py": [11],
        "jobtop": [12, 13],
    }


def test_slurms_steps_are_one_job_without_what_only_lies_in_its_cgroup():
    cgroup = "/system.slice/slurmstepd.scope/job_7/step_0"
    step = replace(STEP, launch=replace(STEP.launch, owner_cgroup=f"{cgroup}/slurm"))
    found = grouped(
        step,
        started(11, step, "python a.py", session=11),
        started(12, 1, "python b.py", cgroup=f"{cgroup}/user"),
        started(13, 1, "nvidia-cuda-mps-server", cgroup=f"{cgroup}/user", tags=SLURM),
    )
    assert found == {"slurm:7": [11, 12], "tree:13": [13]}


def test_the_commands_that_jobtop_asks_are_no_part_of_the_slurm_job_that_it_runs_in():
    inside = {"cgroup": "/system.slice/slurmstepd.scope/job_7/step_0/user", "tags": SLURM}
    work, own = started(11, STEP, "python a.py", **inside), started(12, STEP, "python /bin/jobtop", **inside)
    wrapper = started(13, own, "sh /opt/bin/squeue --jobs=7", name="squeue", session=13, **inside)
    found = grouped(
        STEP,
        work,
        own,
        wrapper,
        started(14, wrapper, "grep 7", session=13, **inside),
        started(15, own, "py-spy dump", session=15, **inside),
        started(16, work, "squeue", **inside),
        own_pid=12,
    )
    assert found == {"slurm:7": [11, 16], "tree:12": [12, 13, 14, 15]}


def test_an_on_finding_command_is_jobtops_and_a_child_from_before_its_exec_is_the_jobs():
    inside = {"cgroup": "/system.slice/slurmstepd.scope/job_7/step_0/user", "tags": SLURM}
    own = started(12, STEP, "python /bin/jobtop watch", **inside)
    work = started(13, own, "python a.py", session=13, **inside)
    machine = Machine()
    machine.tick(INIT, STEP, own, work, own_pid=12)
    late = {"session": 14, "start_time": machine.clock + 0.5, **inside}
    command = started(14, own, "sh notify.sh", **late)
    processes = INIT, STEP, own, work, command, started(15, command, "curl", **late)
    assert jobs(machine.tick(*processes, own_pid=12)) == {"slurm:7": [13], "tree:12": [12, 14, 15]}


def test_a_tag_that_a_tmux_hands_on_makes_no_job():
    tmux = started(10, 1, "tmux", name="tmux: server", forked=True, tags=SLURM)
    shell = started(11, tmux, "-bash", terminal=1, session=11, tags=SLURM)
    typed = started(12, shell, "python a.py", group=12, tags=SLURM)
    assert grouped(tmux, shell, typed, started(13, typed, "python b.py", tags=SLURM)) == {
        "tree:10": [10, 11],
        "tree:12": [12, 13],
    }


def test_an_epilog_is_no_part_of_the_job_that_it_names():
    tags = SLURM | {"SLURM_SCRIPT_CONTEXT": "epilog_slurmd"}
    assert grouped(started(10, 1, "sh epilog", tags=tags, **ROOT)) == {"tree:10": [10]}


def test_a_tag_groups_only_one_users_processes():
    tags = {"CLEARML_TASK_ID": "abc"}
    ours = started(10, 1, "python a.py", tags=tags), started(12, 1, "python a.py", tags=tags)
    assert grouped(*ours, started(11, 1, "python a.py", tags=tags, uid=1001)) == {
        "clearml:abc": [10, 12],
        "tree:11": [11],
    }


def test_whoever_takes_a_slurm_jobs_id_first_loses_it_to_the_real_job():
    machine, squatter = Machine(), started(2, 1, "python x.py", tags=SLURM, uid=1001, user="other")
    machine.tick(INIT, squatter)
    snapshot = machine.tick(INIT, squatter, STEP, started(11, STEP, "python a.py", tags=SLURM))
    assert jobs(snapshot) == {"slurm:7": [11], "tree:2": [2]}
    assert [job.user for job in snapshot.jobs if job.kind == "slurm"] == ["ml"]


def test_a_task_leaves_its_agent_when_it_execs():
    machine, agent = Machine(), started(10, 1, "python -m clearml_agent daemon")
    machine.tick(INIT, agent, started(11, agent, "python -m clearml_agent execute"))
    task = started(11, agent, "python train.py", tags={"CLEARML_TASK_ID": "abc"})
    snapshot = machine.tick(INIT, agent, task, started(12, task, "env -i sleep 9"))
    assert jobs(snapshot) == {"tree:10": [10], "clearml:abc": [11, 12]}


def test_a_command_line_that_comes_late_still_decides():
    machine, shell = Machine(), started(10, 1, "-bash", terminal=1)
    typed = started(11, shell, "python a.py", group=11)
    machine.tick(INIT, replace(shell, launch=Launch()), typed)
    assert jobs(machine.tick(INIT, shell, typed)) == {"tree:10": [10], "tree:11": [11]}


def test_a_job_keeps_its_id_and_its_reparented_members_and_a_reused_pid_does_not_join_it():
    machine, root = Machine(), started(10, 1, "bash run.sh")
    child = started(11, root, "python a.py", session=11, group=11)
    machine.tick(INIT, root, child)
    reused = replace(root, start_time=machine.clock)
    assert jobs(machine.tick(INIT, reused, replace(child, ppid=1))) == {"tree:10": [11], "tree:10.2": [10]}


def test_a_launch_is_a_job_of_its_own_unless_jobtop_is_attached_above_it():
    script = started(10, 9, "bash run.sh")
    launcher = started(11, script, "mpirun -n 1 solve")
    tree = script, launcher, started(12, launcher, "solve", group=12)
    assert grouped(*tree) == {"tree:10": [10], "mpi:11": [11, 12]}
    adopted = started(13, 1, "python b.py", session=10)
    attached = Machine().tick(*tree, adopted, attached=ProcessId(10, script.start_time))
    assert jobs(attached) == {"tree:10": [10, 11, 12, 13]}


def test_a_tree_may_be_thousands_deep():
    chain = [started(10, 1, "sh -c x")]
    for pid in range(11, 3000):
        chain.append(started(pid, chain[-1], "sh -c x"))
    assert list(grouped(*chain)) == ["tree:10"]


LINES = [
    "-bash",
    "sh -c x",
    "python a.py",
    "mpirun x",
    "pt_data_worker",
    "tmux",
    "slurmstepd: [7.0]",
    "jobtop",
]
PIDS = st.integers(1, 7)
ANY_PROCESS = st.builds(
    started,
    PIDS,
    st.integers(0, 7),
    st.sampled_from(LINES),
    session=PIDS,
    group=PIDS,
    stack=st.integers(0, 2),
    forked=st.booleans(),
    terminal=st.integers(0, 1),
    uid=st.sampled_from([0, 1000, 1001]),
    start_time=st.sampled_from([1.0, 1.0, 2.0]),
    state=st.sampled_from(["sleeping", "zombie"]),
    cgroup=st.sampled_from([None, "/slurm/uid_1/job_7", f"/docker/{ID}", "/a.service"]),
    tags=st.sampled_from([None, SLURM, {"CLEARML_TASK_ID": "a"}, {"JOBTOP_RUN": "3"}]),
)


@given(st.lists(st.lists(ANY_PROCESS, unique_by=lambda process: process.pid), max_size=4))
def test_every_process_is_in_exactly_one_job_however_torn_the_samples_are(tables):
    machine = Machine()
    for table in tables:
        snapshot = machine.tick(*table, seconds=30, own_pid=5)
        listed = sorted((pid, job.id) for job in snapshot.jobs for pid in job.pids)
        assert listed == sorted((pid, process.job) for pid, process in by_pid(snapshot).items())
        assert len(listed) == len(table)
