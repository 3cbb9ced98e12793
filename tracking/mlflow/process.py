"""The MLflow process (`sender.py`), as the process that solves sees it.

A process of its own keeps MLflow's start-up and its retries off the solver's path, keeps its
settings out of the caller's process, and can finish an upload after the command has ended.
"""

import atexit
import json
import os
import queue
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, ClassVar, NamedTuple

from feint.solver.core.errors import FeintError

OFFLINE = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_MODEL_CATALOG_URI": ""}
_REQUESTS = {  # MLflow's own retries honour Retry-After, and are few so that trouble is soon told
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2",
    "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "300",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
}


class TrackingError(FeintError):
    """MLflow has not taken all of a run. Its folder is unharmed."""


class Trouble(NamedTuple):
    """Why the store takes nothing at the moment."""

    reason: str
    answered: bool  # whether it has ever shown a sign of life
    since: float


class MlflowProcess:
    """Sending never waits. The process touches no store until it is sent one."""

    _spare: ClassVar[list["MlflowProcess"]] = []

    def __init__(self) -> None:
        self.trouble: Trouble | None = None
        self._warn: Callable[[str], None] = lambda message: None
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "feint.tracking.mlflow.sender"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=_REQUESTS | dict(os.environ) | OFFLINE,
            start_new_session=True,  # Ctrl-C is for the solver, which then finishes the log
            text=True,
        )
        self._outbox: queue.SimpleQueue[dict[str, Any] | None] = queue.SimpleQueue()
        self._questions: deque[Future[str]] = deque()
        self._writer = threading.Thread(target=self._write, daemon=True)
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._writer.start()
        self._reader.start()

    @classmethod
    def start_early(cls) -> None:
        """Start the next one now, so that it imports MLflow while this process imports the rest."""
        if not cls._spare:
            cls._spare.append(spare := cls())
            atexit.register(spare._process.kill)

    @classmethod
    def start(cls, warn: Callable[[str], None]) -> "MlflowProcess":
        """`warn` is called from another thread, as soon as there is something to tell."""
        process = cls._spare.pop() if cls._spare else cls()
        atexit.unregister(process._process.kill)
        process._warn = warn
        return process

    @property
    def alive(self) -> bool:
        return self._reader.is_alive()

    def send(self, message: dict[str, Any]) -> None:
        self._outbox.put(message)

    def ask(self, message: dict[str, Any]) -> Future[str]:
        """The run id that will answer a message, or a TrackingError."""
        self._questions.append(answer := Future[str]())
        self.send(message)
        return answer

    def close(self) -> None:
        """Hand over what was sent. The process ends by itself once it is done with that."""
        self._warn = lambda message: None
        self._outbox.put(None)
        self._writer.join(1)
        if not self._questions:
            self._reader.join(1)

    def _write(self) -> None:
        assert self._process.stdin
        with suppress(BrokenPipeError), self._process.stdin as pipe:  # `alive` tells of that
            while (message := self._outbox.get()) is not None:
                print(json.dumps(message), file=pipe, flush=True)

    def _read(self) -> None:
        assert self._process.stdout
        with self._process.stdout as pipe:
            for line in pipe:
                match json.loads(line):
                    case {"run_id": run_id}:
                        self._questions.popleft().set_result(run_id)
                    case {"error": reason}:
                        error = TrackingError(f"MLflow logging failed ({reason})")
                        self._questions.popleft().set_exception(error)
                    case {"trouble": None}:
                        self.trouble = None
                    case {"trouble": reason, "answered": answered}:
                        since = self.trouble.since if self.trouble else time.perf_counter()
                        self.trouble = Trouble(reason, answered, since)
                    case {"warning": message}:
                        self._warn(message)
        self._process.wait()
