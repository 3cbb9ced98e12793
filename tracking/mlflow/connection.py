"""The MLflow process's calls to a store, repeated for as long as a failure may pass."""

import re
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import cached_property
from typing import Any, TypeVar

import filelock
from mlflow import MlflowClient
from mlflow.exceptions import ERROR_CODE_TO_HTTP_STATUS, MlflowException
from requests import exceptions as http

from feint.tracking.mlflow.stores import (
    ARTIFACTS,
    follow_move,
    local_store,
    with_quoted_password,
    without_secrets,
)

_SECONDS_TO_FIRST_ANSWER = 5  # after which the user is told
_SECONDS_ALONE = 600  # of nothing but failures, once the command has ended
_LONGEST_PAUSE = 8
_PASSING = 408, 429, 500, 502, 503, 504
_UNREACHABLE = http.ConnectionError, http.Timeout, http.ChunkedEncodingError

T = TypeVar("T")


class Connection:
    """`say` writes to the process that solves, and `alone` is set when that has gone."""

    def __init__(
        self,
        uri: str,
        experiment: str,
        say: Callable[[dict[str, Any]], None],
        alone: threading.Event,
    ) -> None:
        self.uri, self._experiment, self._say, self._alone = uri, experiment, say, alone
        self._file = local_store(uri)
        self._answered, self._troubled = bool(self._file), False
        self._told: set[str] = set()
        self.run_ids: dict[str, str] = {}  # by key, so that a run can name its parent

    @cached_property
    def client(self) -> MlflowClient:
        if self._file is None:
            return MlflowClient(with_quoted_password(self.uri))
        self._file.parent.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(f"{self._file}.lock"):  # two that create one store corrupt it
            follow_move(self._file)
            return MlflowClient(self.uri)

    def experiment(self) -> str:
        """Its id. A deleted one keeps its name, and to restore it would bring its runs back."""
        client, wanted = self.client, self._experiment
        artifacts = (self._file.parent / ARTIFACTS).as_uri() if self._file else None
        with filelock.FileLock(f"{self._file}.lock") if self._file else nullcontext():
            name, number = wanted, 1
            while (found := client.get_experiment_by_name(name)) and (
                found.lifecycle_stage == "deleted"
            ):
                number += 1
                name = f"{wanted} ({number})"
            self._answered = True
            if name != wanted:
                self.warn(f"the MLflow experiment {wanted!r} was deleted, so {name!r} is used")
            return str(found.experiment_id if found else client.create_experiment(name, artifacts))

    def patiently(self, call: Callable[..., T], *arguments: Any) -> T:
        """Make a call that is safe to repeat."""
        began, pause = time.monotonic(), 0.5
        silence = threading.Timer(_SECONDS_TO_FIRST_ANSWER, self._silent)
        silence.start()
        try:
            while True:
                try:
                    return call(*arguments)
                except Exception as error:
                    if not self._may_pass(error):
                        raise
                    self._answered |= any(isinstance(e, http.RetryError) for e in _causes(error))
                    self._report(self.reason(error))
                patience = _SECONDS_ALONE if self._answered else 0
                if self._alone.is_set() and time.monotonic() - began > patience:
                    sys.exit()
                time.sleep(pause)
                pause = min(2 * pause, _LONGEST_PAUSE)
        finally:
            silence.cancel()
            silence.join()
            if self._troubled:
                self._troubled = False
                self._say({"trouble": None})

    def warn(self, message: str, topic: str = "") -> None:
        """Tell the user, once for each topic."""
        if (topic or message) not in self._told:
            self._told.add(topic or message)
            self._say({"warning": message})

    def reason(self, error: BaseException) -> str:
        """What went wrong, in one line. A long one keeps its end, where the remedy is."""
        causes = list(_causes(error))
        if isinstance(error, filelock.Timeout):
            return "another process is still logging this run"
        text = str(error) or type(error).__name__
        if any(isinstance(cause, (*_UNREACHABLE, http.RetryError)) for cause in causes):
            text = f"the server: {causes[-1]}"
        text = re.sub(r"\s+", " ", without_secrets(text, self.uri))
        return text if len(text) <= 1000 else f"{text[:500]} ... {text[-500:]}"

    def _may_pass(self, error: Exception) -> bool:
        for cause in reversed(list(_causes(error))):
            if isinstance(cause, (*_UNREACHABLE, http.RetryError, filelock.Timeout)):
                return True
            if isinstance(cause, http.HTTPError) and cause.response is not None:
                return cause.response.status_code in _PASSING
            if isinstance(cause, http.RequestException):
                return False
        if not isinstance(error, MlflowException):
            return False
        if error.error_code == "RESOURCE_ALREADY_EXISTS":  # another process made the experiment
            return True
        if self._file:
            return "database is locked" in str(error)
        return ERROR_CODE_TO_HTTP_STATUS.get(error.error_code, 500) in _PASSING

    def _silent(self) -> None:
        if not (self._answered or self._troubled):
            self._report("the server does not answer")

    def _report(self, reason: str) -> None:
        self._troubled = True
        self._say({"trouble": reason, "answered": self._answered})
        self.warn(
            f"MLflow takes nothing at the moment ({reason}); feint goes on, and keeps trying",
            topic="trouble",
        )


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__ or error.__context__
