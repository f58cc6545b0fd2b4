"""Starts an MLflow run or an Optuna trial in a store, and finishes it when a line arrives."""

import sys

kind, path = sys.argv[1:3]


def work():
    print("ready", flush=True)
    sys.stdin.readline()


def storage():
    from optuna.storages.journal import JournalFileBackend, JournalStorage

    return JournalStorage(JournalFileBackend(path)) if kind == "optuna-journal" else f"sqlite:///{path}"


def objective(trial):
    trial.report(float("nan"), 0)
    work()
    return trial.suggest_float("x", 0, 1)


if kind == "mlflow-sqlite":
    import mlflow

    with mlflow.start_run():
        mlflow.log_metric("loss", 1)
        work()
    print(*(run.info.status for run in mlflow.search_runs(output_format="list", order_by=["start_time"])))
else:
    import optuna

    study = optuna.create_study(study_name="s", storage=storage(), load_if_exists=True)
    study.optimize(objective, n_trials=1)
    print(*(trial.state.name for trial in study.trials))
