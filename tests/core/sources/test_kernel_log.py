import pytest

from jobtop.sources.linux.kernel_log import KernelLog

CONTEXT = "oom-kill:constraint=CONSTRAINT_MEMCG,cpuset=/,oom_memcg=/a,task_memcg=/a/b,task=py,pid=42,uid=7"
KILLED = "Killed process 42 (a) b) total-vm:9kB, anon-rss:8kB, file-rss:1kB"


def kills(monkeypatch, *lines, contained=False, priority=3):
    log, records = KernelLog(contained, "/nonexistent"), [f"{priority},1,5,-;{x}\n".encode() for x in lines]
    monkeypatch.setattr(log, "_next_record", lambda: records.pop(0) if records else b"")
    return log.kills(1000.0)


@pytest.mark.parametrize("line", [f"Memory cgroup out of memory: {KILLED}, shmem-rss:0kB, UID:7", KILLED])
def test_a_kill_has_its_victim_and_both_cgroups(monkeypatch, line):
    (kill,) = kills(monkeypatch, CONTEXT, line)
    assert (kill.pid, kill.name, kill.held, kill.cgroup, kill.limit_cgroup) == (
        42,
        "a) b",
        8192,
        "/a/b",
        "/a",
    )


def test_the_cgroups_of_another_kill_are_not_borrowed(monkeypatch):
    (kill,) = kills(monkeypatch, CONTEXT.replace("pid=42", "pid=41"), KILLED)
    assert kill.cgroup is None


def test_the_hosts_pids_mean_nothing_in_a_pid_namespace(monkeypatch):
    assert kills(monkeypatch, KILLED, contained=True)[0].pid is None


def test_a_line_that_a_program_wrote_is_no_evidence(monkeypatch):
    assert kills(monkeypatch, KILLED, priority=12) == ()


def test_names_and_cgroups_are_as_proc_has_them_and_not_as_the_log_escapes_them(monkeypatch):
    context, killed = CONTEXT.replace("/a", r"/a\x5cx2db"), KILLED.replace("a) b", r"donn\xc3\xa9es")
    (kill,) = kills(monkeypatch, context, killed)
    assert (kill.name, kill.limit_cgroup) == ("données", r"/a\x2db")
