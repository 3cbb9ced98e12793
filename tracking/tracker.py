"""Logging a run to MLflow, from a process of its own (`sender.py`).

That keeps MLflow's seconds of start-up off the solver's path, keeps its settings out of the
caller's process, and lets feint give up on a server that hangs. A failure is only ever a warning.
"""

import json
import math
import os
import queue
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from feint.solver.loop import Point
from feint.solver.result import Result
from feint.tracking.folder import RUNS, RunFolder

DEFAULT_STORE = RUNS / "mlflow.db"
OFFLINE = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_MODEL_CATALOG_URI": ""}
_IMPATIENT = {
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "0",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "10",
}
_SECONDS_TO_ANSWER = 90  # many processes may be waiting their turn at a new store
_SLOWEST_UPLOAD = 500_000  # bytes a second


def store_uri(given: str | None) -> str:
    """The tracking URI in force."""
    return given or os.environ.get("MLFLOW_TRACKING_URI") or f"sqlite:///{DEFAULT_STORE.resolve()}"


@dataclass(frozen=True)
class Destination:
    """Where a run is logged, and under what name."""

    tracking_uri: str | None = None
    experiment: str | None = None
    name: str | None = None
    tags: Mapping[str, str] = field(default_factory=dict)


class Tracker:
    """One MLflow run. Use it as a context manager: a run left without `finish` is marked failed."""

    def __init__(
        self, to: Destination, name: str, params: Mapping[str, Any], warn: Callable[[str], None]
    ) -> None:
        self._warn, self._failed = warn, False
        self._process = subprocess.Popen(
            [sys.executable, "-P", str(Path(__file__).with_name("sender.py"))],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=_IMPATIENT | dict(os.environ) | OFFLINE,
            start_new_session=True,  # Ctrl-C is for the solver, which then finishes the log
            text=True,
        )
        self._outbox: queue.SimpleQueue[dict[str, Any] | None] = queue.SimpleQueue()
        self._replies: queue.SimpleQueue[dict[str, str]] = queue.SimpleQueue()
        for task in (self._write, self._read):
            threading.Thread(target=task, daemon=True).start()
        self._outbox.put(
            {
                "uri": store_uri(to.tracking_uri),
                "experiment": to.experiment or os.environ.get("MLFLOW_EXPERIMENT_NAME", "feint"),
                "name": to.name or name,
                "tags": {str(key): str(value) for key, value in to.tags.items()},
                "params": {key: str(value) for key, value in params.items()},
            }
        )

    def __enter__(self) -> "Tracker":
        return self

    def __exit__(self, *error: object) -> None:
        self._outbox.put(None)
        try:
            self._process.wait(0 if self._failed else 10)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()

    def log(self, point: Point) -> None:
        series = {"lower": point.lower, "upper": point.upper, "seconds": point.seconds}
        self.log_metrics(
            series | {"gap": point.gap, "relative_gap": point.relative_gap}, point.iteration
        )

    def log_metrics(self, metrics: Mapping[str, float], step: int) -> None:
        """Infinite values are left out: MLflow would store them as 1.8e308."""
        finite = {key: value for key, value in metrics.items() if math.isfinite(value)}
        self._outbox.put({"metrics": finite, "step": step, "time": time.time()})

    def finish(self, result: Result, folder: RunFolder) -> None:
        """Log a stored result's figures and files, and note the MLflow run in its manifest."""
        if run_id := self._reply(_SECONDS_TO_ANSWER):
            folder.note_mlflow_run(run_id)
        figures = dict(_numbers(result.summary()))
        self.log_metrics(
            {k: v for k, v in figures.items() if k not in Point._fields}, result.iterations
        )
        self._outbox.put({"status": result.status, "folder": str(folder.path.resolve())})
        size = sum(file.stat().st_size for file in folder.path.rglob("*") if file.is_file())
        self._reply(_SECONDS_TO_ANSWER + size / _SLOWEST_UPLOAD)

    def _reply(self, seconds: float) -> str | None:
        if self._failed:
            return None
        try:
            reply = self._replies.get(timeout=seconds)
        except queue.Empty:
            reply = {"error": f"no answer in {seconds:.0f} s"}
        if "error" in reply:
            self._failed = True
            self._warn(f"MLflow logging failed ({reply['error']}); the run folder is complete")
        return reply.get("run_id")

    def _write(self) -> None:
        assert self._process.stdin
        with suppress(BrokenPipeError), self._process.stdin as pipe:  # `_read` reports why
            while (message := self._outbox.get()) is not None:
                print(json.dumps(message), file=pipe, flush=True)

    def _read(self) -> None:
        assert self._process.stdout
        with self._process.stdout as pipe:
            for line in pipe:
                self._replies.put(json.loads(line))
        self._replies.put({"error": "its process ended early"})


def _numbers(facts: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, float]]:
    for key, value in facts.items():
        if isinstance(value, Mapping):
            yield from _numbers(value, f"{prefix}{key}_")
        elif isinstance(value, int | float):
            yield prefix + key, value
