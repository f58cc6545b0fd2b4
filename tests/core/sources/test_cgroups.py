import pytest

from jobtop.sources.linux.cgroups import Cgroups, may_have_been_throttled, membership
from jobtop.sources.linux.host import read_host
from jobtop.sources.linux.procfs import Procfs

V2_STAT = (
    "anon 100\nfile 750\nshmem 50\nactive_file 300\ninactive_file 400\npagetables 7\nslab_reclaimable 90\n"
)
V1_STAT = "total_rss 100\ntotal_cache 750\ntotal_shmem 50\ntotal_active_file 300\ntotal_inactive_file 400\n"


@pytest.fixture
def machine(tmp_path):
    def make(mounts, files):
        lines = [f"1 1 0:1 {root} {tmp_path}/{point} rw - {kind}" for root, point, kind in mounts]
        defaults = {"proc/self/mountinfo": "\n".join(lines), "proc/stat": "btime 1"}
        for name, text in (defaults | files).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        return Cgroups(f"{tmp_path}/proc")

    return make


V2 = [("/", "cg", "cgroup2 cgroup2 rw")]
HYBRID = [("/", "unified", "cgroup2 cgroup2 rw"), ("/", "cg", "cgroup cgroup rw,memory")]


def test_v2_counts_heap_shared_and_kernel_memory_but_no_cache(machine):
    cgroup = machine(V2, {"cg/job/memory.stat": V2_STAT, "cg/job/memory.max": "1000\n"}).read("/job", False)
    assert (cgroup.limit, cgroup.held, cgroup.heap, cgroup.shared, cgroup.cache) == (1000, 157, 100, 50, 700)


@pytest.mark.parametrize(("mounts", "stat", "kernel"), [(V2, V2_STAT, 7), (HYBRID, V1_STAT, 0)])
def test_lazily_freed_pages_are_neither_held_nor_cache(machine, mounts, stat, kernel):
    files = {"cg/job/memory.stat": stat.replace("inactive_file 400", "inactive_file 480")}
    cgroup = machine(mounts, files).read("/job", False)
    assert (cgroup.held, cgroup.heap, cgroup.cache, cgroup.lazy) == (70 + kernel, 20, 700, 80)


def test_the_hosts_lazily_freed_pages_are_neither_heap_nor_cache(tmp_path):
    sizes = {
        "Buffers": 5,
        "Cached": 50,
        "Shmem": 15,
        "AnonPages": 100,
        "Active(file)": 30,
        "Inactive(file)": 90,
    }
    (tmp_path / "meminfo").write_text("".join(f"{name}:  {kib} kB\n" for name, kib in sizes.items()))
    host = read_host(str(tmp_path))
    assert (host.heap, host.cache, host.lazy) == (20 << 10, 40 << 10, 80 << 10)


def test_a_hybrid_host_uses_v1_whose_huge_limit_is_none(machine):
    files = {"cg/job/memory.stat": V1_STAT, "cg/job/memory.limit_in_bytes": "9223372036854771712\n"}
    cgroup = machine(HYBRID, files).read("/job", False)
    assert (cgroup.limit, cgroup.held, cgroup.cache) == (None, 150, 700)


def test_every_ancestor_is_read_but_not_the_machines_root(machine):
    files = {f"cg/{path}/memory.stat": V2_STAT for path in ("", "a", "a/b")} | {"cg/a/memory.max": "500"}
    samples = machine(V2, files).sample(0, ["/a/b"], [], swap=False)
    assert {cgroup.path: cgroup.limit for cgroup in samples} == {"/a/b": None, "/a": 500}


def test_inside_a_cgroup_namespace_the_root_has_the_limit(machine):
    assert machine(V2, {"cg/memory.stat": V2_STAT, "cg/memory.max": "500"}).read("/", False).limit == 500


def test_a_v1_container_sees_the_limit_of_a_hidden_ancestor(machine):
    files = {"cg/memory.stat": V1_STAT + "hierarchical_memory_limit 400", "cg/memory.limit_in_bytes": "900"}
    cgroups = machine([("/docker/abc", "cg", "cgroup cgroup rw,memory")], files)
    assert [(c.path, c.limit) for c in cgroups.sample(0, ["/docker/abc"], [], False)] == [
        ("/docker/abc", 400)
    ]


def test_v1_swap_is_what_memsw_allows_beyond_memory(machine):
    files = {
        "cg/j/memory.stat": V1_STAT + "hierarchical_memsw_limit 1500",
        "cg/j/memory.limit_in_bytes": "1000",
    }
    assert machine(HYBRID, files).read("/j", swap=True).swap_limit == 500
    assert machine(HYBRID, files).read("/j", swap=True).combined_limit == 1500
    assert machine(HYBRID, files | {"cg/j/memory.swappiness": "0"}).read("/j", swap=True).swap_limit == 0


def test_a_missing_file_makes_its_own_figure_unknown_and_no_other(machine):
    cgroups = machine(V2, {"cg/job/memory.max": "1000", "cg/job/memory.events": "oom_kill 2\n"})
    cgroup = cgroups.read("/job", False)
    assert (cgroup.limit, cgroup.held, cgroup.oom_kills) == (1000, None, 2)
    assert cgroups.read("/vanished", False) is None


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("0::/a/b:c (deleted)\n", ("/a/b:c", "/a/b:c")),
        ("4:cpu,memory:/m\n3:freezer:/slurm/uid_1/job_7\n0::/u\n", ("/m", "/slurm/uid_1/job_7")),
        ("0::/../../kubepods/pod1\n", (None, "/../../kubepods/pod1")),
    ],
)
def test_membership(machine, tmp_path, text, expected):
    machine(V2, {"proc/7/cgroup": text})
    assert membership(Procfs(f"{tmp_path}/proc"), 7) == expected


@pytest.mark.parametrize(
    ("mounts", "line"), [(V2, "0::"), ([("/", "cg", "cgroup cgroup rw,cpu,cpuacct")], "3:cpu,cpuacct:")]
)
@pytest.mark.parametrize(("path", "expected"), [("/free/a", False), ("/capped/a", True), ("/../a", True)])
def test_a_cpu_quota_that_paused_any_ancestor_counts(machine, tmp_path, mounts, line, path, expected):
    stats = {"cg/free/cpu.stat": "nr_throttled 0\n", "cg/capped/cpu.stat": "nr_throttled 4\n"}
    machine(mounts, stats | {"proc/7/cgroup": f"{line}{path}\n"})
    assert may_have_been_throttled(Procfs(f"{tmp_path}/proc"), 7) == expected


@pytest.mark.parametrize(
    ("mounts", "file", "field"),
    [(V2, "memory.max", "limit"), (V2, "memory.high", "high"), (HYBRID, "memory.limit_in_bytes", "limit")],
)
def test_a_new_limit_on_any_of_hundreds_of_idle_cgroups_shows_within_30_seconds(
    machine, tmp_path, mounts, file, field
):
    paths = [f"/job{n}" for n in range(300)]
    cgroups = machine(mounts, {f"cg{path}/memory.stat": "anon 1\ntotal_rss 1" for path in paths})
    for now in range(10):
        cgroups.sample(now, paths, [], swap=False)
    for path in paths:
        (tmp_path / f"cg{path}/{file}").write_text("4096")
    samples = [cgroups.sample(now, paths, [], swap=False) for now in range(10, 40)]
    assert [getattr(cgroup, field) for cgroup in samples[-1]] == [4096] * 300


@pytest.mark.parametrize(("mounts", "file"), [(V2, "memory.events"), (HYBRID, "memory.oom_control")])
def test_the_cgroup_that_counted_an_oom_kill_is_found_without_a_whole_read(machine, tmp_path, mounts, file):
    files = {"memory.stat": "anon 1\ntotal_rss 1", file: "oom_kill 1"}
    cgroups = machine(mounts, {f"cg/{job}/{name}": text for job in "ab" for name, text in files.items()})
    cgroups.sample(0, ["/a", "/b"], [], swap=False)
    (tmp_path / f"cg/b/{file}").write_text("oom_kill 2")
    assert cgroups.with_new_kills() == {"/b"}


@pytest.mark.parametrize(
    ("mounts", "limit_file", "kills_file"),
    [(V2, "memory.max", "memory.events"), (HYBRID, "memory.limit_in_bytes", "memory.oom_control")],
)
def test_among_many_an_active_cgroup_shows_its_use_at_once_and_its_limit_in_time(
    machine, tmp_path, mounts, limit_file, kills_file
):
    def files(path, held, limit, kills):
        texts = {"memory.stat": f"anon {held}\ntotal_rss {held}", limit_file: str(limit), kills_file: kills}
        return {f"cg{path}/{name}": text for name, text in texts.items()}

    def seen(now, kills_known=True):
        samples = cgroups.sample(now, paths, ["/0", "/1"], swap=False, kills_known=kills_known)
        return {c.path: (c.held, c.limit, c.oom_kills) for c in samples if c.path in {"/0", "/1"}}

    paths = [f"/{n}" for n in range(50)]
    first = [files(path, 90 if path == "/1" else 1, 100, "oom_kill 0") for path in paths]
    cgroups = machine(mounts, {name: text for each in first for name, text in each.items()})
    seen(0)
    for name, text in (files("/0", 2, 200, "oom_kill 0") | files("/1", 91, 200, "oom_kill 0")).items():
        (tmp_path / name).write_text(text)
    soon, *_, later = map(seen, range(1, 30))
    assert (soon["/0"][0], soon["/1"], later["/0"]) == (2, (91, 200, 0), (2, 200, 0))
    (tmp_path / f"cg/0/{kills_file}").write_text("oom_kill 1")
    assert seen(30, kills_known=False)["/0"] == (2, 200, 1)
