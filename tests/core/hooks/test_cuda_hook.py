"""What the CUDA hook does, and above all does not do, inside a job."""

import json
import os
import subprocess
import sys

import pytest

from jobtop.units import GIB
from tests.support.collecting import HOOKED, python
from tests.support.cuda import stand_in_cuda
from tests.support.needs import needs_installed
from tests.support.processes import JOBTOP, WORKLOADS, run_jobtop, wait_until

THREADS = "import os, sys, time\ndef threads(): return len(os.listdir('/proc/self/task'))\n"
FIGURES = """
def figures():
    while True:
        for name in os.listdir('/proc/self/fd'):
            if 'jobtop-cuda' in os.path.realpath(f'/proc/self/fd/{name}'):
                if text := open(f'/proc/self/fd/{name}').read().strip():
                    return text
        time.sleep(0.05)
"""


@pytest.fixture
def env(tmp_path):
    with stand_in_cuda(tmp_path, 80 * GIB) as env:
        yield env


def hooked(code, env, interpreter=sys.executable):
    path = os.pathsep.join(filter(None, [HOOKED["PYTHONPATH"], env.get("PYTHONPATH")]))
    variables = os.environ | env | {"PYTHONPATH": path, "JOBTOP_RUN": "0"}
    command = [interpreter, "-c", THREADS + FIGURES + code]
    return subprocess.run(command, env=variables, capture_output=True, text=True, check=False, timeout=100)


def test_it_imports_no_torch_and_has_no_thread_until_the_job_starts_cuda(env):
    code = "print('torch' in sys.modules); import torch; print(torch.cuda.is_initialized(), threads())"
    assert hooked(f"{code}; torch.cuda.init(); print(threads())", env).stdout.split() == [
        "False",
        "False",
        "1",
        "2",
    ]


def test_a_script_whose_codec_is_imported_under_pytorchs_lock_does_not_hang(env, tmp_path):
    (script := tmp_path / "train.py").write_text("import torch; torch.cuda.init()", encoding="utf-8-sig")
    code = f"exec(compile(open({str(script)!r}, 'rb').read(), {str(script)!r}, 'exec')); print(threads())"
    assert hooked(code, env).stdout == "2\n"


def test_its_thread_is_a_real_one_where_threads_are_replaced_as_by_gevent(env):
    code = """
import _thread, signal, torch
_thread.start_new_thread, time.sleep = lambda run, arguments: run(*arguments), sys.exit
torch.cuda.init()
print(threads(), signal.pthread_sigmask(signal.SIG_BLOCK, []))
"""
    assert hooked(code, env).stdout == "2 set()\n"


def test_another_import_hook_may_ask_it_by_keyword(env):
    code = "print(any(it.find_spec('no_such', path=None, target=None) for it in sys.meta_path))"
    assert hooked(code, env).stdout == "False\n"


def test_a_job_that_dies_prints_and_returns_what_it_would_without_it(env):
    code = "import torch; torch.cuda.init(); raise torch.cuda.OutOfMemoryError('CUDA out of memory.')"
    runs = [hooked(code, env | {"JOBTOP_CUDA_HOOK": setting}) for setting in "01"]
    assert "CUDA out of memory" in runs[0].stderr
    assert len({(run.returncode, run.stdout, run.stderr) for run in runs}) == 1


def test_its_thread_runs_no_finalizer_of_the_jobs_however_near_a_collection_is(env):
    code = """
import _thread, gc, jobtop_cuda, torch
jobtop_cuda._SECONDS, main, wrong = 0.0001, _thread.get_ident(), []
gc.callbacks.append(lambda *_: _thread.get_ident() == main or wrong.append(1))
stats = torch.cuda.memory_stats_as_nested_dict
torch.cuda.memory_stats_as_nested_dict = lambda device: [set() for _ in range(60)] and stats(device)
kept = [torch.empty(1, torch.uint8, 'cuda')]
for _ in range(1500):
    kept.append(set())
    time.sleep(0.0001)
print(len(wrong), figures())
"""
    assert hooked(code, env).stdout.startswith('0 {"pid"')


def test_in_read_only_mode_run_starts_no_thread_in_the_job(env):
    code = f"{THREADS}import torch; torch.cuda.init(); print(threads())"
    assert run_jobtop("run", "--read-only", "--", sys.executable, "-c", code, env=env).stdout == "1\n"


def test_another_jobtop_shows_allocated_beside_reserved(env, spawn):
    job = spawn.command(JOBTOP, "run", "--", sys.executable, WORKLOADS / "cuda_job.py", "caches", env=env)
    pid, *sizes = map(int, job.stdout.readline().split())

    def shown():
        snapshot = json.loads(run_jobtop("snapshot", "--json", "--read-only", "-p", pid, env=env).stdout)
        return [snapshot["processes"][0][name] for name in ("gpu_allocated", "gpu_reserved")]

    assert sizes[0] < sizes[1]
    wait_until(lambda: shown() == sizes)


@pytest.mark.component
@pytest.mark.parametrize("version", ["3.8", "3.15"])
def test_it_works_on_the_oldest_and_the_newest_python(env, version):
    result = hooked(
        "import torch; kept = torch.empty(7, torch.uint8, 'cuda'); print(figures())", env, python(version)
    )
    assert json.loads(result.stdout)["devices"][0]["allocated"] == 7


@pytest.mark.component
def test_it_fits_real_pytorch_whose_native_calls_alone_are_replaced():
    code = """
import torch, types
C, cuda = torch._C, torch.cuda
cuda._queued_calls[:] = [call for call in cuda._queued_calls if 'jobtop' in call[0].__module__]
size = {'all': {'current': 5, 'peak': 6}}
stats = dict(num_ooms=0, allocated_bytes=size, reserved_bytes=size, inactive_split_bytes=size)
C._cuda_memoryStats = lambda _: stats
C._cuda_init = C._cuda_getDeviceCount = cuda._cudart = cuda.device_count = lambda: 1
C._cuda_getAllocatorBackend = lambda: 'native'
cuda._get_device_properties = lambda _: types.SimpleNamespace(uuid='abc')
cuda._lazy_seed_tracker.call_order.clear()
cuda.init()
print(figures())
"""
    result = hooked(code, {}, needs_installed("torch", "bin/python"))
    assert result.stderr.count("Error") == 0
    assert json.loads(result.stdout)["devices"] == [
        {"uuid": "abc", "allocated": 5, "peak": 6, "reserved": 5, "split": 5}
    ]
