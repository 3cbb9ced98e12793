"""The process that talks to MLflow. `courier.py` starts it, and writes it JSON lines.

The first line names the store. Each run is then a line that opens it, lines of metrics, and one
that ends it. A question and an ending are answered with the run's id; any failure with an error.
"""

import gc
import json
import os
import queue
import re
import sys
import textwrap
import threading
from contextlib import nullcontext, redirect_stdout, suppress
from pathlib import Path
from typing import Any, TextIO

gc.set_threshold(500_000)  # or collections take a quarter of the imports' time

from filelock import FileLock
from mlflow import MlflowClient
from mlflow.entities import Metric, Param, RunTag
from mlflow.exceptions import MlflowException

_ENDINGS = {
    "running": "RUNNING",
    "interrupted": "KILLED",
    "failed": "FAILED",
    "too_large": "FAILED",
}

Inbox = queue.SimpleQueue[dict[str, Any] | None]


def connect(uri: str, file: str, experiment: str) -> tuple[MlflowClient, str]:
    """A client and the experiment's id. A store in a file keeps its artifacts beside itself."""
    artifacts, lock = None, None
    if file:
        database = Path(file)
        database.parent.mkdir(parents=True, exist_ok=True)
        artifacts = (database.parent / "mlflow-artifacts").as_uri()
        lock = FileLock(f"{database}.lock")  # processes that create one store at once corrupt it
    with lock or nullcontext():
        client = MlflowClient(uri)
        found = client.get_experiment_by_name(experiment)
        if found is None:
            with suppress(MlflowException):  # another process may be first
                return client, client.create_experiment(experiment, artifacts)
            found = client.get_experiment_by_name(experiment)
    return client, found.experiment_id if found else client.create_experiment(experiment, artifacts)


def serve(inbox: Inbox, replies: TextIO) -> None:
    if (store := inbox.get()) is None:
        return
    client, experiment = connect(**store)
    while opening := inbox.get():
        run, logged = _open(client, experiment, opening)
        answer, ending = json.dumps({"run_id": run}), "KILLED"
        try:
            waiting: list[Metric] = []
            while (message := inbox.get()) and "status" not in message:
                if "ask" in message:
                    print(answer, file=replies, flush=True)
                    continue
                when, step, final = int(1000 * message["time"]), message["step"], "final" in message
                for key, value in message["metrics"].items():
                    last_step, last_value = logged.get(key, (-1, None))
                    if step > last_step or (final and value != last_value):
                        waiting.append(Metric(key, value, when, step))
                        logged[key] = step, value
                if inbox.empty():
                    with suppress(MlflowException):  # an outage that passes loses nothing
                        client.log_batch(run, waiting)
                        waiting = []
            client.log_batch(run, waiting)
            if message is None:
                return
            client.set_tag(run, "feint.status", message["status"])
            client.set_tag(run, "feint.run", message["folder"])
            for file, folder in message["files"].items():
                client.log_artifact(run, file, None if folder == "." else folder)
            ending = _ENDINGS.get(message["status"], "FINISHED")
        finally:
            client.set_terminated(run, ending)
        print(answer, file=replies, flush=True)


def _open(
    client: MlflowClient, experiment: str, opening: dict[str, Any]
) -> tuple[str, dict[str, tuple[int, float | None]]]:
    """The run's id, and the last step and value of each metric that it already has."""
    key = re.sub(r"\W", "", opening["key"])
    if found := client.search_runs([experiment], f"tags.`feint.key` = '{key}'", max_results=1):
        run = found[0]
        client.update_run(run.info.run_id, "RUNNING")
    else:
        run = client.create_run(experiment, tags={"feint.key": key}, run_name=opening["name"])
    params = [Param(*pair) for pair in opening["params"].items() if pair[0] not in run.data.params]
    client.log_batch(run.info.run_id, [], params, [RunTag(*tag) for tag in opening["tags"].items()])
    logged: dict[str, tuple[int, float | None]] = {}
    for name, value in run.data.metrics.items():
        steps = (metric.step for metric in client.get_metric_history(run.info.run_id, name))
        logged[name] = max(steps), value
    return run.info.run_id, logged


def main() -> None:
    inbox = Inbox()

    def listen() -> None:
        with suppress(ValueError):  # half a line, from a process that was killed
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
        print(json.dumps({"error": textwrap.shorten(reason, 160)}), file=replies, flush=True)
    os._exit(0)  # the listener may hold stdin's lock, and MLflow's clean-up takes a second


if __name__ == "__main__":
    main()
