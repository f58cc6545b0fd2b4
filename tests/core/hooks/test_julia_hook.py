import os
import subprocess

import pytest

from jobtop.sources.linux.credentials import read_credentials
from jobtop.sources.linux.procfs import Procfs
from jobtop.sources.process.gc_hook import find_hook
from jobtop.units import MIB
from tests.support.collecting import gc, julia, start
from tests.support.processes import JOBTOP, WORKLOADS, run_jobtop

pytestmark = pytest.mark.component

GARBAGE = WORKLOADS / "garbage.jl"


@pytest.fixture(autouse=True)
def depot(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.delenv("JULIA_DEPOT_PATH", raising=False)
    (tmp_path / ".julia/config").mkdir(parents=True)
    return tmp_path / ".julia"


@pytest.mark.parametrize(
    "script",
    ['"$JULIA" "$0"; true', 'julia --startup-file=no "$0"; true', None],
    ids=["by its path in a script", "with no startup file in a script", "with no startup file"],
)
def test_a_loop_that_never_yields_collects(spawn, script):
    command = ["sh", "-c", script] if script else [julia(), "--startup-file=no"]
    variables = {"JULIA": str(julia()), "PATH": f"{os.environ['PATH']}:{julia().parent}"}
    job = start(spawn, JOBTOP, "run", "--", *command, GARBAGE, env=variables)
    assert gc(job.job)["freed"] > 150 * MIB
    assert gc(job.job)["status"] == 0


@pytest.mark.parametrize("depots", [None, "{home}/.julia:", ":{home}/other"])
def test_the_startup_file_runs_once_and_the_depots_and_command_line_are_unchanged(depot, monkeypatch, depots):
    (depot / "config/startup.jl").write_text('println("mine")')
    if depots:
        monkeypatch.setenv("JULIA_DEPOT_PATH", depots.format(home=depot.parent))
    code = 'for depot in DEPOT_PATH println(depot) end; print(read("/proc/self/cmdline", String))'
    command = [julia(), "-e", code]
    alone = subprocess.check_output(command, text=True)
    assert alone.startswith("mine\n")
    assert run_jobtop("run", "--", *command).stdout == alone


@pytest.mark.parametrize(
    ("flags", "code"), [(["--startup-file=no", "-p", "2"], ""), ([], "using Distributed\naddprocs(2)")]
)
def test_workers_under_pmap_collect_and_share_the_limit(spawn, flags, code):
    code += """
    hints = [remotecall_fetch(() -> ENV["JULIA_HEAP_SIZE_HINT"], id) for id in procs()]
    println(join([remotecall_fetch(getpid, id) for id in procs()], " "), " ", join(hints, " "))
    println(sum(pmap(n -> (while !isfile("go") Libc.systemsleep(0.01); GC.safepoint() end; n^2), 1:10)))
    """
    job = start(
        spawn,
        JOBTOP,
        "run",
        "--limit",
        "3G",
        "--",
        julia(),
        "-O0",
        "--compile=min",  # or each of three Julias compiles Distributed
        *flags,
        "-e",
        code,
        cwd=os.environ["HOME"],
    )
    assert job.ready[3:] == ["1024M"] * 3
    assert [gc(pid)["status"] for pid in job.ready[:3]] == [0, 0, 0]
    open(f"{os.environ['HOME']}/go", "w").close()
    assert (job.stdout.readline(), job.wait(60)) == ("385\n", 0)


def test_ranks_that_start_inside_the_job_share_the_limit():
    code = 'print(ENV["JULIA_HEAP_SIZE_HINT"])'
    command = ["env", "OMPI_COMM_WORLD_LOCAL_SIZE=3", julia(), "--compile=min", "-e", code]
    assert run_jobtop("run", "--limit", "3G", "--", *command).stdout == "1024M"


def test_one_include_opts_a_program_in(spawn, tmp_path):
    (tmp_path / "jobtop_gc.jl").write_text(run_jobtop("gc", "--hook", "julia").stdout)
    job = start(spawn, julia(), "-e", f'include("jobtop_gc.jl"); include("{GARBAGE}")', cwd=tmp_path)
    assert gc(job.pid)["freed"] > 150 * MIB
    _, advert = find_hook(job.pid, read_credentials(Procfs(), job.pid))
    assert 0 < advert.seconds < 60  # without it, auto-GC would count the wait for a safepoint


def test_a_julia_with_no_hook_is_sent_nothing(spawn):
    job = start(spawn, julia(), GARBAGE)
    assert "--hook julia" in gc(job.pid)["reason"]
    assert [gc(job.pid, "--signal", name)["status"] for name in ("USR1", "USR2")] == [3, 3]
    assert job.poll() is None


def test_workers_see_the_depots_and_options_that_they_see_alone(depot):
    (depot / "config/startup.jl").write_text('println("mine")')
    code = """
    using Random; Random.seed!(1)
    for id in procs() println(remotecall_fetch(Core.eval, id, Main, :((DEPOT_PATH, Base.julia_cmd())))) end
    println(rand())
    """
    command = [julia(), "-O0", "--compile=min", "--startup-file=no", "-p", "1", "-e", code]
    assert run_jobtop("run", "--", *command).stdout == subprocess.check_output(command, text=True)


def test_a_forced_collection_runs_no_finalizer_and_respects_a_pause(spawn):
    code = """
    threads = Int[]
    litter() = (finalizer(_ -> push!(threads, Threads.threadid()), Ref(0)); nothing)
    GC.enable(false); litter(); before = Base.gc_num().pause
    println(getpid()); readline()
    paused = Base.gc_num().pause == before
    ccall(:jl_gc_enable_finalizers, Cvoid, (Ptr{Cvoid}, Cint), C_NULL, 0); GC.enable(true)
    println(paused); readline()
    early = length(threads); GC.enable_finalizers(true); GC.gc()
    println(early, " ", threads)
    """
    job = start(spawn, JOBTOP, "run", "--", julia(), "-e", code)
    for expected in ("true\n", "0 [1]\n"):
        assert gc(job.job)["status"] == 0
        print(file=job.stdin, flush=True)
        assert job.stdout.readline() == expected
