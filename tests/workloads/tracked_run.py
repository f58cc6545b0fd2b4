"""A real MLflow or Sacred run that lasts until it is killed. It writes under the working folder."""

import sys


def work():
    print("ready", file=sys.__stdout__, flush=True)
    sys.stdin.read()


if sys.argv[1] == "mlflow":
    import mlflow

    mlflow.set_tracking_uri("./mlruns")
    with mlflow.start_run(run_name="café"):
        mlflow.log_metric("val/loss", 0.5)
        work()
else:
    import sacred

    experiment = sacred.Experiment("demo", save_git_info=False)
    experiment.observers.append(sacred.observers.FileStorageObserver("runs"))
    experiment.main(work)
    experiment.run(options={"--capture": "no", "--beat-interval": "1"})
