"""One run in the MLflow process. It keeps all that it was sent, so it can start again."""

import hashlib
import re
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from filelock import FileLock
from mlflow.entities import Metric, Param, RunTag
from mlflow.exceptions import MlflowException

from feint.tracking.mlflow.connection import Connection
from feint.tracking.mlflow.names import (
    LONGEST_KEY,
    LONGEST_PARAMETER,
    LONGEST_TAG,
    as_keys,
    as_text,
)

_BATCH = 1000
_ENDINGS = {
    "running": "RUNNING",
    "interrupted": "KILLED",
    "failed": "FAILED",
    "too_large": "FAILED",
}


class Upload:
    def __init__(self, store: Connection, opening: dict[str, Any]) -> None:
        self.store, self.opening = store, opening
        self.points: list[dict[str, Any]] = []
        self.key = re.sub(r"\W", "", opening["key"])
        self._id, self._sent, self._failed = "", 0, False
        self._logged: dict[str, tuple[int, float]] = {}  # each metric's last step and value
        # An earlier command's process may still be at work on this run, and must finish first.
        name = hashlib.sha256(ascii((store.uri, self.key)).encode()).hexdigest()
        self._lock = FileLock(Path(tempfile.gettempdir(), f"feint-{name}.lock"), timeout=5)

    def close(self) -> None:
        if self._lock.is_locked:
            Path(self._lock.lock_file).unlink(missing_ok=True)
            self._lock.release(force=True)

    def keep_up(self) -> None:
        """Send what has come. After a refusal, the next try is at the end."""
        if not self._failed and "error" in (answer := self.answer()):
            self._failed = True
            self.store.warn(f"MLflow refuses the run ({answer['error']}); feint goes on")

    def answer(self, ending: dict[str, Any] | None = None) -> dict[str, str]:
        """Bring the run up to date. A refusal may mean that it was deleted, so it is made again."""
        while True:
            was_open = bool(self._id)
            try:
                self._send_points()
                refused = self._end(**ending) if ending else ""
                return {"error": refused} if refused else {"run_id": self._id}
            except Exception as error:
                self._id = ""
                if not was_open:
                    return {"error": self.store.reason(error)}

    def abandon(self) -> None:
        """The process that solves has gone without ending the run."""
        if "run_id" in self.answer():
            self._call("set_terminated", "KILLED")

    def _call(self, method: str, *arguments: Any) -> Any:
        return self.store.patiently(getattr(self.store.client, method), self._id, *arguments)

    def _open(self) -> None:
        experiment = self.store.patiently(self.store.experiment)
        self.store.patiently(self._lock.acquire)
        run = self.store.patiently(self._find, experiment)
        self._id, self._sent, self._logged = run.info.run_id, 0, {}
        if run.info.status != "RUNNING":
            self._call("update_run", "RUNNING")
        for key, value in run.data.metrics.items():
            self._logged[key] = max(m.step for m in self._call("get_metric_history", key)), value
        if parent := self.opening["parent"]:
            self.opening["tags"]["mlflow.parentRunId"] = self.store.run_ids.get(parent, "")
        self.store.run_ids[self.opening["key"]] = self._id
        params = [
            Param(key, as_text(value, LONGEST_PARAMETER))
            for key, value in as_keys(self.opening["params"]).items()
            if key not in run.data.params
        ]
        tags = [
            RunTag(key, as_text(value, LONGEST_TAG))
            for key, value in as_keys(self.opening["tags"]).items()
        ]
        self._offer(params, lambda some: self._call("log_batch", [], some))
        self._offer(tags, lambda some: self._call("log_batch", [], [], some))

    def _find(self, experiment: str) -> Any:
        client, name = self.store.client, as_text(self.opening["name"], LONGEST_KEY)
        found = client.search_runs([experiment], f"tags.`feint.key` = '{self.key}'", max_results=1)
        tags = {"feint.key": self.key}
        return found[0] if found else client.create_run(experiment, None, tags, name)

    def _offer(self, entries: list[Any], send: Callable[[list[Any]], None]) -> None:
        """A store may have rules of its own, and an entry that it refuses must not cost others."""
        try:
            send(entries)
        except MlflowException as error:
            if len(entries) == 1:
                self.store.warn(f"MLflow refuses {entries[0].key!r} ({self.store.reason(error)})")
                return
        else:
            return
        for entry in entries:  # outside the handler, or their errors would have this one as a cause
            self._offer([entry], send)

    def _send_points(self) -> None:
        if not self._id:
            self._open()
        metrics = []
        for point in self.points[self._sent :]:
            for key, value in as_keys(point["metrics"]).items():
                last_step, last_value = self._logged.get(key, (-1, None))
                if point["step"] > last_step or ("final" in point and value != last_value):
                    metrics.append(Metric(key, value, int(1000 * point["time"]), point["step"]))
                    self._logged[key] = point["step"], value
        for start in range(0, len(metrics), _BATCH):
            self._call("log_batch", metrics[start : start + _BATCH])
        self._sent = len(self.points)

    def _end(self, status: str, folder: str, files: dict[str, str]) -> str:
        """Upload the files and close the run. Returns why a file was not taken, if one was not."""
        tags = [RunTag("feint.status", status), RunTag("feint.run", as_text(folder, LONGEST_TAG))]
        self._call("log_batch", [], [], tags)
        refused = ""
        for file, place in files.items():
            try:
                self._call("log_artifact", file, None if place == "." else place)
            except Exception as error:
                refused = f"{Path(file).name}: {self.store.reason(error)}"
        self._call("set_terminated", _ENDINGS.get(status, "FINISHED"))
        return refused
