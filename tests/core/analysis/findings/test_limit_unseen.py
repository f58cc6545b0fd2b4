import json

import pytest
from msgspec.structs import replace

from jobtop.sample.tick import CgroupSample
from jobtop.sources.process.heap_limit import read_heap_limit
from jobtop.units import GIB, MIB
from tests.support.collecting import julia, start
from tests.support.needs import needs_program
from tests.support.processes import JOBTOP, WORKLOADS, run_jobtop
from tests.support.samples import Machine, findings_of, process

V1, V2 = {}, {"throttles": 0}


RUN = b"JULIA_HEAP_SIZE_HINT=8192M\0JOBTOP_JULIA_HEAP=8192 8192M"


@pytest.fixture
def unseen(tmp_path):
    def install(julia, java):
        (tmp_path / "lib").mkdir()
        (tmp_path / f"lib/libjulia.so.{julia}").touch()
        (tmp_path / "release").write_text(f'JAVA_VERSION="{java}"\n')
        if not java.startswith("1.8"):
            (tmp_path / "lib/modules").touch()

    def check(command, *, cgroup="/job/step", version=V2, environ=b"", limit=8 * GIB, count=1, **others):
        install(others.get("julia", "1.12.5"), others.get("java", "17.0.15"))
        words = command.split()
        cmdline = "\0".join([*words, ""]).encode()[: others.get("cut")]
        heap = read_heap_limit(str(tmp_path), f"/bin/{words[0]}", cmdline, environ)
        told = {"own_heap_limit": heap.own, "heap_size": heap.size, "sees_parent_limits": heap.sees_parents}
        members = [
            process(10 + n, 10 if n else 1, words[0], cgroup, rss=GIB, session=10) for n in range(count)
        ]
        members = [
            replace(
                p,
                virtual=others.get("virtual", 1000 * GIB),
                launch=replace(p.launch, command=tuple(words), **told),
            )
            for p in members
        ]
        cgroups = (
            CgroupSample("/job", limit, held=GIB, **version),
            CgroupSample("/job/step", held=GIB, **version),
        )
        return findings_of(Machine().tick(*members, cgroups=cgroups), "limit-unseen")

    return check


@pytest.mark.parametrize(
    ("command", "settings", "flag"),
    [
        ("julia a.jl", {}, "--heap-size-hint=8192M"),
        ("julia a.jl", {"version": V1}, "--heap-size-hint=8192M"),
        ("julia a.jl", {"count": 3}, "--heap-size-hint=2730M"),
        ("julia --heap-size-hint=20G a.jl", {"cgroup": "/job"}, "--heap-size-hint=8192M"),
        ("julia a.jl", {"julia": "1.11.7", "environ": b"JULIA_HEAP_SIZE_HINT=4G"}, "--heap-size-hint=8192M"),
        ("julia --startup-file=no a.jl", {"julia": "1.10.4", "environ": RUN}, "--heap-size-hint=8192M"),
        ("julia a.jl", {"environ": b"JULIA_HEAP_SIZE_HINT=40G"}, "--heap-size-hint=8192M"),
        ("julia a.jl --heap-size-hint=4G", {}, "--heap-size-hint=8192M"),
        ("java -jar a.jar", {}, "-Xmx6144M"),
        ("java -jar a.jar", {"java": "21.0.8"}, "-Xmx6144M"),
        ("java -jar a.jar", {"java": "23"}, "-Xmx6144M"),
        ("java -jar a.jar -Xmx4g @samples", {}, "-Xmx6144M"),
        ("java -jar a.jar", {"java": "1.8.0_472", "environ": b"JDK_JAVA_OPTIONS=-Xmx4g"}, "-Xmx6144M"),
        ("java -Xmx4g -jar a.jar", {"environ": b"_JAVA_OPTIONS=-Xmx16g"}, "-Xmx6144M"),
        ("java -Xmx16g -jar a.jar", {"java": "25.0.2"}, "-Xmx6144M"),
        ("java -Xmx1g -Xmx16g -jar a.jar", {"cgroup": "/job"}, "-Xmx6144M"),
    ],
)
def test_a_heap_that_may_outgrow_its_limit_is_named_with_its_flag(unseen, command, settings, flag):
    [finding] = unseen(command, **settings)
    assert finding.summary.endswith(flag)
    assert "JULIA_HEAP_SIZE_HINT" not in finding.remedy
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
        ("java -jar a.jar", {"java": "25.0.2"}),
        ("java -jar a.jar", {"java": "21.0.9"}),
        ("java -jar a.jar", {"virtual": 6 * GIB}),
        ("java -jar a.jar", {"environ": b"JDK_JAVA_OPTIONS=-Xmx4g"}),
        ("java -cp lib --add-opens a/b=c -Xmx4g Main -Xmx16g", {}),
        ("java -Xmx16g -jar a.jar", {"environ": b"_JAVA_OPTIONS=-Xmx4g"}),
        ("java -cp a-very-long-path -Xmx4g Main", {"cut": 15}),
        ("java -XX:ErgoHeapSizeLimit=7900m -jar a.jar", {}),
        ("julia -t 4 -O 3 --heap-size-hint=4G a.jl", {}),
        ("julia a.jl", {"julia": "1.10.4", "environ": RUN}),
        ("julia a.jl", {"julia": "1.6.7"}),
        ("julia --output-ji a.ji --startup-file=no -", {}),
    ],
)
def test_a_runtime_that_knows_its_limit_or_may_is_left_alone(unseen, command, settings):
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
