"""The process that talks to MLflow. `tracker.py` starts it, and writes it JSON lines.

The first line opens a run, the next ones hold metrics, and the last names the finished folder. It
answers the first and the last with the run's id, or at any time with an error.
"""

import json
import os
import queue
import re
import sys
import threading
from contextlib import nullcontext, redirect_stdout
from pathlib import Path
from typing import Any, TextIO

from filelock import FileLock
from mlflow import MlflowClient
from mlflow.entities import Metric, Param
from mlflow.exceptions import MlflowException

_SQLITE = "sqlite:///"


def connect(uri: str, experiment: str) -> tuple[MlflowClient, str]:
    """A client and the experiment's id. A local store keeps its artifacts beside itself."""
    artifacts, lock = None, None
    if uri.startswith(_SQLITE):
        database = Path(uri.removeprefix(_SQLITE)).resolve()
        database.parent.mkdir(parents=True, exist_ok=True)
        artifacts = (database.parent / "mlflow-artifacts").as_uri()
        lock = FileLock(f"{database}.lock")  # processes that create one store at once corrupt it
    with lock or nullcontext():
        client = MlflowClient(uri)
        found = client.get_experiment_by_name(experiment)
        try:
            return client, found.experiment_id if found else client.create_experiment(
                experiment, artifacts
            )
        except MlflowException:
            if found := client.get_experiment_by_name(experiment):  # another process was first
                return client, found.experiment_id
            raise


def serve(inbox: "queue.SimpleQueue[dict[str, Any] | None]", replies: TextIO) -> None:
    if (opening := inbox.get()) is None:
        return
    client, experiment = connect(opening["uri"], opening["experiment"])
    run = client.create_run(experiment, tags=opening["tags"], run_name=opening["name"]).info.run_id
    ending = "FAILED"
    try:
        client.log_batch(run, params=[Param(*pair) for pair in opening["params"].items()])
        print(json.dumps({"run_id": run}), file=replies, flush=True)
        waiting: list[Metric] = []
        while (message := inbox.get()) and "metrics" in message:
            when, step = int(1000 * message["time"]), message["step"]
            waiting += (Metric(key, v, when, step) for key, v in message["metrics"].items())
            if inbox.empty():
                client.log_batch(run, waiting)
                waiting = []
        client.log_batch(run, waiting)
        if message:
            client.set_tag(run, "feint.status", message["status"])
            client.set_tag(run, "feint.run", message["folder"])
            client.log_artifacts(run, message["folder"])
            ending = "KILLED" if message["status"] == "interrupted" else "FINISHED"
    finally:
        client.set_terminated(run, ending)
    print(json.dumps({"run_id": run}), file=replies, flush=True)


def main() -> None:
    inbox: queue.SimpleQueue[dict[str, Any] | None] = queue.SimpleQueue()

    def listen() -> None:
        for line in sys.stdin:
            inbox.put(json.loads(line))
        inbox.put(None)

    threading.Thread(target=listen, daemon=True).start()
    replies = sys.stdout
    try:
        with redirect_stdout(sys.stderr):  # MLflow prints links
            serve(inbox, replies)
    except Exception as error:
        reason = re.sub(r"://[^/\s]*@", "://", " ".join(str(error).split()))  # no passwords
        print(json.dumps({"error": reason[:300]}), file=replies, flush=True)
    os._exit(0)  # the listener may hold stdin's lock, and MLflow's clean-up takes a second


if __name__ == "__main__":
    main()
