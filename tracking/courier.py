"""The line to the process that talks to MLflow (`sender.py`).

A process of its own keeps MLflow's seconds of start-up off the solver's path, keeps its settings
out of the caller's process, and lets feint give up on a server that hangs.
"""

import atexit
import json
import os
import queue
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar

from feint.solver.errors import FeintError

OFFLINE = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_MODEL_CATALOG_URI": ""}
_IMPATIENT = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0", "MLFLOW_HTTP_REQUEST_TIMEOUT": "5"}


class TrackingError(FeintError):
    """MLflow did not take a run. Its folder is unharmed."""


def local_store(uri: str) -> Path | None:
    """The file that a tracking URI names, if it is a SQLite store's."""
    return Path(uri.removeprefix("sqlite:///")).resolve() if uri.startswith("sqlite:///") else None


class Courier:
    """Sending never waits. The process touches no store until it is sent one."""

    _waiting: ClassVar[list["Courier"]] = []

    def __init__(self) -> None:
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

    @classmethod
    def call_ahead(cls) -> None:
        """Start the next one now, so that it imports MLflow while this process imports the rest."""
        if not cls._waiting:
            cls._waiting.append(cls())
            atexit.register(cls._waiting[0]._process.kill)

    @classmethod
    def hire(cls) -> "Courier":
        return cls._waiting.pop() if cls._waiting else cls()

    def send(self, message: dict[str, Any]) -> None:
        self._outbox.put(message)

    def reply(self, seconds: float) -> str:
        """The run id that answers a message, or a TrackingError."""
        try:
            reply = self._replies.get(timeout=seconds)
        except queue.Empty:
            self._process.kill()
            reply = {"error": f"no answer in {seconds:.0f} s"}
        if "error" in reply:
            self._replies.put(reply)  # it is the answer to all later questions too
            raise TrackingError(f"MLflow logging failed ({reply['error']})")
        return reply["run_id"]

    def close(self) -> None:
        self._outbox.put(None)
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(10)
        self._process.kill()
        self._process.wait()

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
