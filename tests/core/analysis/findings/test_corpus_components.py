"""Incidents and look-alikes made with real PyTorch, loky, Jupyter, tmux and Open MPI."""

import pytest

from tests.support.needs import needs_installed, needs_program
from tests.support.scenarios import THRESHOLDS, Case, Scenarios, killed_as_orphans, pids_of

pytestmark = [pytest.mark.component, pytest.mark.isolated, pytest.mark.timeout(300)]

LOADER = 'exec "$PYTHON" -W ignore "$WORKLOADS/data_loader.py"'
KERNEL = """exec "$PYTHON" -c "
import time, jupyter_client.manager as manager
kernel, client = manager.start_new_kernel()
client.execute_interactive('import time\\nwhile time.process_time() < 3: pass')
print('ready', flush=True)
time.sleep(1e6)"
"""
TORCHRUN = (
    '"$PYTHON" -W ignore -m torch.distributed.run --standalone --nproc-per-node 2 "$WORKLOADS/scenes.py"'
)
MPIRUN = "mpirun --allow-run-as-root --oversubscribe --bind-to none --mca mpi_yield_when_idle 1 -n 2"
RANKS = '"$PYTHON" "$WORKLOADS/ranks.py"'
ON_CUE = "launcher=$!; read _; "

LOADERS = (
    Case("large batches", f"{LOADER} fork large abort", "orphans"),
    Case("blocked in __getitem__", f"{LOADER} fork blocked abort", "orphans"),
    Case("DataLoader on a fork server", f"{LOADER} forkserver small abort", "orphans"),
    Case("loky", f"{LOADER} loky - abort", "orphans"),
    Case("torchrun killed", f"{TORCHRUN} finish live & {ON_CUE} kill -9 $launcher; wait", "orphans"),
    Case("workers that notice", f"{LOADER} fork small abort"),
    Case("persistent workers between epochs", f"{LOADER} fork persistent live"),
    Case("live loky", f"{LOADER} loky - live"),
    Case("daemon of a live rank", f"exec {TORCHRUN} starts_a_daemon"),
    Case("live torchrun", f"exec {TORCHRUN} finish live"),
    Case(
        "tmux",
        'tmux -S socket new -d "$SCENE pool fork live >up"; until [ -s up ]; do sleep .1; done; echo ready',
    ),
)
IDLE_JOBS = (
    Case("idle Jupyter kernel", KERNEL),
    Case("parent of mpirun", f"exec $SCENE runs_after_work {MPIRUN} $SCENE finish live"),
)

LAUNCHES = (
    Case("ranks spin for a dead one", f'exec {MPIRUN} --enable-recovery {RANKS} one-dies "$CUE"', "stuck"),
    Case(
        "only wrappers are left",
        f"""exec {MPIRUN} sh -c '$SCENE until_cue "$CUE"; sleep 1000; :'""",
        "stuck",
    ),
    Case(
        "stopped launcher of dead ranks",
        f'{MPIRUN} $SCENE until_cue "$CUE.2" & {ON_CUE} kill -STOP $launcher; touch "$CUE.2"; wait',
        "stuck zombies",
    ),
    Case("zombie launcher", f'{MPIRUN} $SCENE until_cue "$CUE" & exec sleep 1000', "stuck zombies"),
    Case("mpirun killed", f"{MPIRUN} $SCENE finish live & {ON_CUE} kill -9 $launcher; wait", "orphans"),
    Case("wrappers that wait for a file", f"exec {MPIRUN} sh -c 'echo ready; while :; do sleep 1; done'"),
    Case(
        "ranks on other machines",
        f'exec {MPIRUN} --mca plm_rsh_no_tree_spawn 1 --mca plm_rsh_agent "$WORKLOADS/local_ssh.sh" '
        "--mca oob_tcp_if_include lo --host a,b $SCENE finish live",
    ),
    Case(
        "script named mpirun",
        'ln -s "$WORKLOADS/scenes.py" mpirun; exec "$PYTHON" mpirun finish live',
    ),
    Case("live ranks", f'exec {MPIRUN} {RANKS} none "$CUE"'),
    Case("live ranks in wrappers", f"exec {MPIRUN} sh -c '$SCENE finish live; :'"),
    Case("plain program with uneven shares", f"exec {MPIRUN} $SCENE uneven_share"),
    Case("rank 0 outlasts the others", f'exec {MPIRUN} {RANKS} one-finishes "$CUE"'),
)


def test_data_loaders_that_stay_are_told_from_those_that_work_or_leave(spawn, tmp_path, write_config):
    needs_program("tmux")
    write_config("[findings]\norphan_after = 12")  # a worker looks for its parent every 5 s

    snapshot = Scenarios(spawn, tmp_path, LOADERS, needs_installed("torch", "bin/python")).check()

    summaries = [finding.summary.partition(" and hold")[0] for finding in snapshot.findings]
    assert "2 DataLoader workers outlived data_loader.py" in summaries
    assert "2 ranks outlived the launcher of scenes.py" in summaries
    (job,) = (job for job in snapshot.jobs if job.id == f"torchrun:{min(pids_of('live torchrun'))}")
    assert (job.name, sorted(job.pids)) == ("scenes.py", pids_of("live torchrun"))
    assert killed_as_orphans(LOADERS).keys() == {case.name for case in LOADERS if case.finds}
    assert not any(pids_of(case.name) for case in LOADERS if case.finds)


def test_a_jupyter_kernel_and_the_parent_of_mpirun_may_rest_after_hard_work(spawn, tmp_path, write_config):
    needs_program("mpirun")
    write_config(f"{THRESHOLDS}stall_after = 2")

    Scenarios(spawn, tmp_path, IDLE_JOBS, needs_installed("torch", "bin/python")).check()


def test_launches_with_dead_ranks_are_told_from_live_ones(spawn, tmp_path, write_config):
    needs_program("mpirun")
    write_config(THRESHOLDS)

    snapshot = Scenarios(spawn, tmp_path, LAUNCHES).check(age=2)

    launcher, *ranks = pids_of("live ranks")
    (job,) = (job for job in snapshot.jobs if job.id == f"mpi:{launcher}")
    assert (job.name, sorted(job.pids)) == ("ranks.py", [launcher, *ranks])
