"""What jobs are called, and which folder each has."""

import pytest
from msgspec.structs import replace

from tests.support.samples import Machine
from tests.support.typed import INIT, STEP, started

SITE = "/venv/lib/python3.12/site-packages"


def names(snapshot):
    return [job.name for job in snapshot.jobs if job.kind != "system"]


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("python -O train.py", "train.py"),
        ("python -uW ignore train.py", "train.py"),
        ("python - data.csv", "python"),
        ("python /work/solver/__main__.py", "solver"),
        ("python -m cProfile -o out.prof train.py", "train.py"),
        ("python -mcProfile -m pkg.train --config conf.py", "pkg.train"),
        ("python -m unheard_of run -o out train.py --config conf.py", "train.py"),
        ("python /venv/bin/unheard-of --config conf.py -- train.py", "train.py"),
        ("python /venv/bin/kernprof -l -v train.py", "train.py"),
        ("python -m coverage run -m pytest -m slow", "pytest"),
        ("python /venv/bin/scalene --config conf.py --cpu train.py", "train.py"),
        ("python /venv/bin/torchrun --standalone train.py configs/big.py", "train.py"),
        (f"python {SITE}/debugpy/launcher 4711 -- /work/train.py", "train.py"),
        ("python /venv/bin/papermill in.ipynb out.ipynb", "in.ipynb"),
        ("python -m pkg.train --config conf.py", "pkg.train"),
        ("python -m pkg.train --model resnet.py --hook=hook.py net=a.py", "pkg.train"),
        ("python -m pkg.train configs/resnet.py", "pkg.train"),
        ("python /venv/bin/gunicorn -c web.py app:app", "gunicorn"),
        ("python convert.py model.py", "convert.py"),
        ("python -m pylint train.py", "pylint"),
        ("python /venv/bin/jupyter-lab eda.ipynb", "jupyter-lab"),
        ("vim train.py", "vim"),
        ("/usr/lib/R/bin/exec/R --no-echo --file=my~+~fit.R --args other.R", "my fit.R"),
        ("R -f fit.r", "fit.r"),
        ("R --no-echo -e run() --args input.R", "R"),
        ("Rscript --vanilla fit.R", "fit.R"),
        ("julia -L setup.jl -t auto fit.jl", "fit.jl"),
        ("julia -e run() input.jl", "julia"),
        ("java -javaagent:agent.jar -cp lib/a.jar:b.jar -Xmx2g org.lab.Sim --in x.jar", "org.lab.Sim"),
        ("java @options -p mods -m sim/org.lab.Sim", "org.lab.Sim"),
        ("node -r ./hook.js --max-old-space-size 4096 serve.mjs", "serve.mjs"),
        ("node /usr/bin/tsx crawl.ts", "crawl.ts"),
        ("ruby -I lib -r ./setup.rb etl.rb", "etl.rb"),
        ("perl -w /usr/bin/annotate --rules rules.pl", "annotate"),
        ("perl -lane print input.pl", "perl"),
        ("bash -euo pipefail +x run.sh", "run.sh"),
    ],
)
def test_a_job_is_named_for_what_runs_and_not_for_its_tool_or_its_input(line, name):
    assert names(Machine().tick(started(10, 1, line))) == [name]


@pytest.mark.parametrize(
    ("lines", "name"),
    [
        (["python /bin/accelerate launch --multi_gpu finetune.py", "python -u finetune.py"], "finetune.py"),
        (["python /bin/launch --fast train.py model.py", "python train.py model.py"], "train.py"),
        (["python /bin/launch -m pkg.train", "python -m pkg.train"], "pkg.train"),
        (["python launch.py -n 2 train.py", "python train.py"], "train.py"),
        (["nsys profile Rscript fit.R", "nsys-launcher", "R --file=fit.R"], "fit.R"),
        (["perf record ./solve", "./solve"], "solve"),
        (["python train.py --eval eval.py", "python eval.py"], "train.py"),
        (["python train.py", "python upload.py train.py"], "train.py"),
        (["bash run.sh", "python train.py"], "run.sh"),
    ],
)
def test_a_launcher_yields_to_the_descendant_that_it_was_told_to_run(lines, name):
    machine, chain = Machine(), []
    for pid, line in enumerate(lines, 10):
        chain.append(started(pid, chain[-1] if chain else 1, line))
        snapshot = machine.tick(*chain)
    assert names(snapshot) == names(Machine().tick(*chain)) == [name]


@pytest.mark.parametrize(
    ("line", "session", "name"),
    [
        ("python -m ipykernel_launcher -f k.json", "eda.ipynb", "eda.ipynb"),
        ("R -e IRkernel::main() --args /run/kernel-1f.json", "eda-jvsc-12ab-34.ipynb", "eda.ipynb"),
        ("python -m ipykernel_launcher -f k.json", "Console 1", "ipykernel_launcher"),
        ("python train.py --kernel rbf --config a.json", "eda.ipynb", "train.py"),
    ],
)
def test_only_a_kernel_is_named_for_its_notebook(line, session, name):
    assert names(Machine().tick(started(10, 1, line, tags={"JPY_SESSION_NAME": session}))) == [name]


def test_a_job_is_named_for_the_step_that_runs_now():
    machine, shell = Machine(), started(10, 1, "bash -c steps")
    download = started(11, shell, "python download.py")
    assert names(machine.tick(shell, download)) == ["download.py"]
    train = started(12, shell, "python train.py", start_time=machine.clock + 100)
    assert names(machine.tick(shell, replace(download, state="zombie"), train, seconds=200)) == ["train.py"]
    assert names(machine.tick(shell)) == ["train.py"]  # it is only winding down
    assert names(machine.tick(shell, started(13, shell, "sleep 99", start_time=machine.clock))) == ["bash"]


def test_a_later_steps_name_is_not_the_jobs():
    job = started(10, STEP, "python a.py", tags={"SLURM_JOB_ID": "7", "SLURM_JOB_NAME": "wrap"})
    step = started(11, STEP, "jobtop watch", tags={"SLURM_JOB_ID": "7", "SLURM_JOB_NAME": "jobtop"})
    assert names(Machine().tick(INIT, STEP, job, step)) == ["a.py"]


def test_a_name_given_to_slurm_outlasts_every_step():
    tags = {"SLURM_JOB_ID": "7", "SLURM_JOB_NAME": "sweep"}
    machine, script = Machine(), started(10, STEP, "bash /spool/slurm_script", tags=tags)
    machine.tick(INIT, STEP, script, started(11, script, "python a.py", tags=tags))
    assert names(machine.tick(INIT, STEP, script, started(12, script, "python b.py"))) == ["sweep"]


@pytest.mark.parametrize(
    ("runs", "folders"),
    [
        ([("/a", "train.py"), ("/b", "train.py")], ["/a", "/b"]),
        ([("/a", "/code/train.py"), ("/b", "/code/train.py")], ["/a", "/b"]),
        ([("/w", "a/train.py"), ("/w", "../b/train.py")], ["/w/a", "/b"]),
        ([(None, "/a/train.py"), (None, "train.py")], ["/a", None]),
    ],
)
def test_jobs_of_one_name_have_the_folders_that_tell_them_apart(runs, folders):
    machine, processes = Machine(), []
    for pid, (cwd, script) in enumerate(runs, 10):
        process = started(pid, 1, f"python {script}")
        processes.append(replace(process, launch=replace(process.launch, cwd=cwd)))
        snapshot = machine.tick(*processes)
    assert [job.folder for job in sorted(snapshot.jobs, key=lambda job: job.id)] == folders
