import json

import pytest
from msgspec.structs import replace

from jobtop.sample import CgroupSample
from jobtop.sources.heap_limit import own_heap_limit
from jobtop.units import GIB, MIB
from tests.support.collecting import julia, start
from tests.support.needs import needs_program
from tests.support.processes import JOBTOP, WORKLOADS, run_jobtop
from tests.support.samples import Machine, findings_of, process

V1, V2 = {}, {"throttles": 0}


def unseen(command, *, cgroup="/job/step", version=V2, environ=b"", limit=8 * GIB, count=1):
    words = command.split()
    told = own_heap_limit(f"/bin/{words[0]}", "\0".join(words).encode(), environ)
    members = [process(10 + n, 10 if n else 1, words[0], cgroup, rss=GIB, session=10) for n in range(count)]
    members = [
        replace(p, launch=replace(p.launch, command=tuple(words), own_heap_limit=told)) for p in members
    ]
    cgroups = (
        CgroupSample("/job", limit, held=GIB, **version),
        CgroupSample("/job/step", held=GIB, **version),
    )
    return findings_of(Machine().tick(*members, cgroups=cgroups), "limit-unseen")


@pytest.mark.parametrize(
    ("command", "settings", "flag"),
    [
        ("julia a.jl", {}, "--heap-size-hint=8192M"),
        ("julia a.jl", {"version": V1}, "--heap-size-hint=8192M"),
        ("julia a.jl", {"count": 3}, "--heap-size-hint=2730M"),
        ("julia --heap-size-hint=20G a.jl", {"cgroup": "/job"}, "--heap-size-hint=8192M"),
        ("java -jar a.jar", {}, "-Xmx6144M"),
        ("java -Xmx1g -Xmx16g -jar a.jar", {"cgroup": "/job"}, "-Xmx6144M"),
    ],
)
def test_a_heap_that_may_outgrow_its_limit_is_named_with_its_flag(command, settings, flag):
    [finding] = unseen(command, **settings)
    assert finding.summary.endswith(flag)
    assert len(finding.pids) == settings.get("count", 1)


@pytest.mark.parametrize(
    ("command", "settings"),
    [
        ("python a.py", {}),
        ("julia a.jl", {"limit": None}),
        ("julia a.jl", {"cgroup": "/job"}),
        ("julia a.jl", {"environ": None}),
        ("julia a.jl", {"environ": b"JULIA_HEAP_SIZE_HINT=4G"}),
        ("julia --heap-size-hint 4G a.jl", {}),
        ("julia --heap-size-hint=50% a.jl", {}),
        ("java -jar a.jar", {"version": V1}),
        ("java -jar a.jar", {"limit": 200 * GIB}),
        ("java -jar a.jar", {"environ": b"A=1\0JAVA_TOOL_OPTIONS=-ea -Xmx4g"}),
        ("java @options", {}),
    ],
)
def test_a_runtime_that_knows_its_limit_or_may_is_left_alone(command, settings):
    assert unseen(command, **settings) == []


def found(job):
    result = run_jobtop("snapshot", "--json", "--attach", job.job)
    return [f["pids"] for f in json.loads(result.stdout)["findings"] if f["kind"] == "limit-unseen"]


@pytest.mark.component
def test_a_real_julia_is_marked_unless_run_started_it(spawn, make_cgroup):
    enter = make_cgroup(parent=make_cgroup(2 * GIB)).enter
    command = (julia(), "-e", "println(getpid(), ' ', Sys.total_memory()); readline()")
    alone = start(spawn, *command, preexec_fn=enter)
    assert int(alone.ready[1]) > 2 * GIB
    assert found(alone) == [[alone.job]]
    assert found(start(spawn, JOBTOP, "run", "--", *command, preexec_fn=enter)) == []


@pytest.mark.component
@pytest.mark.parametrize("flags", [(), ("-Xmx2g",)])
def test_a_real_jvm_is_marked_exactly_when_its_heap_exceeds_the_limit(spawn, make_cgroup, flags):
    enter = make_cgroup(parent=make_cgroup(600 * MIB)).enter
    job = start(spawn, needs_program("java"), *flags, WORKLOADS / "Garbage.java", "tidy", preexec_fn=enter)
    assert bool(found(job)) == (int(job.ready[1]) > 600 * MIB)
