import os
import signal
import subprocess
import sys

import psutil
import pytest

from jobtop.units import MIB
from tests.support.collecting import HOOKED, gc, is_well, python, start, start_garbage
from tests.support.processes import JOBTOP, WORKLOADS, run_jobtop, wait_until


def run_hooked(code, *flags, path=None):
    variables = {"PYTHONPATH": os.pathsep.join(filter(None, [HOOKED["PYTHONPATH"], path]))}
    command = [sys.executable, *flags, "-c", code]
    return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True, check=False)


def test_memory_really_returns_to_the_system(spawn):
    code = "import gc, os\ngc.disable()\nfor _ in range(100_000): c = [b'x' * (1000 + _ % 2)]; c.append(c)\n"
    job = start(spawn, sys.executable, "-c", f"{code}print(os.getpid(), flush=True); input()", env=HOOKED)
    before = psutil.Process(job.pid).memory_info().rss
    result = gc(job.pid)
    fall = before - psutil.Process(job.pid).memory_info().rss
    assert (result["outcome"], result["status"]) == ("freed", 0)
    assert fall > 90 * MIB
    assert result["freed"] == pytest.approx(fall, abs=5 * MIB)


@pytest.mark.component
@pytest.mark.parametrize("version", ["3.8", "3.15"])
def test_run_hooks_a_python_that_has_no_jobtop(spawn, version):
    job = start(spawn, JOBTOP, "run", "--", python(version), WORKLOADS / "garbage.py", "working", "fork")
    assert gc(job.job)["freed"] > 90 * MIB


def test_finalizers_run_on_a_main_thread_that_is_at_work(spawn):
    job = start_garbage(spawn, "working", "finalizer", env=HOOKED)
    assert gc(job.pid)["outcome"] == "freed"
    assert job.stdout.readline() == "finalized on main\n"


def test_a_job_whose_work_is_on_threads_does_not_wait_for_its_main_thread(spawn):
    code = """
import gc, os, sys, threading
sys.modules["jobtop_gc"]._PATIENCE = 600
threading.Thread(target=input).start()
print(os.getpid(), flush=True)
"""
    assert gc(start(spawn, sys.executable, "-c", code, env=HOOKED).pid)["outcome"] == "nothing"


def test_a_forked_child_collects_for_itself(spawn):
    job = start_garbage(spawn, "fork", "working", env=HOOKED)
    assert job.job != job.pid
    assert gc(job.job)["freed"] > 90 * MIB


def test_a_fork_prints_no_warning_about_the_hooks_thread():
    result = run_hooked("import os\nif os.fork(): os.wait()", "-W", "always")
    assert (result.returncode, result.stderr) == (0, "")


def test_an_existing_sitecustomize_still_runs(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("print('mine')\nVALUE = 4")
    code = "import sitecustomize, sys; print(sitecustomize.VALUE, any('hooks' in p for p in sys.path))"
    result = run_hooked(code, path=str(tmp_path))
    assert (result.stdout, result.stderr) == ("mine\n4 False\n", "")


def test_the_job_sees_no_thread_or_descriptor_of_the_hooks():
    code = "import os, threading; print(threading.active_count(), os.open('/', 0))"
    assert run_hooked(code).stdout == "1 3\n"


def test_a_hook_that_cannot_arm_leaves_the_job_alone():
    command = ["sh", "-c", 'ulimit -n 20; exec "$0" -c "print(1)"', sys.executable]
    result = subprocess.run(command, env=os.environ | HOOKED, capture_output=True, text=True, check=False)
    assert (result.returncode, result.stdout, result.stderr) == (0, "1\n", "")


def test_an_idle_hook_never_wakes(spawn):
    job = start_garbage(spawn, "tidy", env=HOOKED)
    [thread] = [psutil.Process(t.id) for t in psutil.Process(job.pid).threads() if t.id != job.pid]
    wait_until(lambda: "pipe" in open(f"/proc/{thread.pid}/wchan").read())  # noqa: SIM115
    before = thread.num_ctx_switches()
    assert all(is_well(job) for _ in range(200))
    assert thread.num_ctx_switches() == before


def test_a_job_that_reuses_the_hooks_descriptors_is_not_written_to(spawn):
    code = """
import os
reader, writer = os.pipe2(os.O_NONBLOCK)
os.dup2(reader, 100); os.dup2(writer, 101)
print(os.getpid(), flush=True); input()
os.write(writer, b"mine"); print(os.read(reader, 99), flush=True)
"""
    job = start(spawn, sys.executable, "-c", code, env=HOOKED)
    assert gc(job.pid)["status"] == 3
    assert job.communicate("\n")[0] == "b'mine'\n"


def test_ctrl_c_during_a_collection_reaches_the_job(spawn):
    code = """
import gc, os, signal, time
collect = gc.collect
gc.collect = lambda: (signal.raise_signal(signal.SIGINT), collect())
signal.signal(signal.SIGINT, signal.default_int_handler)
print(os.getpid(), flush=True)
while True: time.sleep(0.01)
"""
    job = start(spawn, sys.executable, "-c", code, env=HOOKED, stderr=subprocess.DEVNULL)
    gc(job.pid)
    assert job.wait(30) == -signal.SIGINT


def test_one_import_opts_a_program_in(spawn, tmp_path):
    (tmp_path / "jobtop_gc.py").write_text(run_jobtop("gc", "--hook", "python").stdout)
    code = f"import jobtop_gc\n{(WORKLOADS / 'garbage.py').read_text()}"
    job = start(spawn, sys.executable, "-c", code, "working", cwd=tmp_path)
    assert gc(job.pid)["freed"] > 90 * MIB


def test_the_cuda_cache_is_emptied_only_on_request(spawn):
    code = """
import os, sys, time, types
reserved = [3 << 30]
sys.modules["torch"] = types.SimpleNamespace(cuda=types.SimpleNamespace(
    is_initialized=lambda: True, device_count=lambda: 1, memory_reserved=reserved.__getitem__,
    empty_cache=lambda: reserved.insert(0, 1 << 30)))
print(os.getpid(), flush=True)
while True: time.sleep(0.01)
"""
    job = start(spawn, sys.executable, "-c", code, env=HOOKED)
    assert "GPU" not in gc(job.pid)["reason"]
    assert "released 2G of GPU memory" in gc(job.pid, "--cuda")["reason"]
