"""Logging runs to MLflow: what is logged, and where to."""

import math
import os
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, wait
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from feint.solver.core.errors import InputError
from feint.solver.core.loop import Point
from feint.tracking.folder.run import RunFolder
from feint.tracking.mlflow.names import LONGEST_EXPERIMENT, LONGEST_TAG, as_key, as_keys, as_text
from feint.tracking.mlflow.process import MlflowProcess, TrackingError
from feint.tracking.mlflow.stores import local_store, secrets_in, store_uri

# How many seconds a caller waits for MLflow:
_AFTER_SIGNAL = 3
_FOR_BUSY_STORE = 60  # while every call fails
_FOR_DEAD_STORE = 5  # the same, if it has never answered
_OWN_TAGS = "feint.key", "feint.run", "feint.status"


@dataclass(frozen=True)
class Destination:
    """Where a run is logged, and under what name."""

    tracking_uri: str | None = None
    experiment: str | None = None
    name: str | None = None
    tags: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        """What MLflow would refuse or cut short is refused before there is work to lose."""
        if not isinstance(self.tags, Mapping):
            raise InputError(f"tags: {self.tags!r} is not valid; give a dictionary")
        object.__setattr__(self, "tags", {str(key): str(v) for key, v in self.tags.items()})
        for key, value in self.tags.items():
            if key in _OWN_TAGS:
                raise InputError(f"the tag {key!r} is one that feint sets; choose another key")
            if key != as_key(key):
                raise InputError(
                    f"the tag {key!r} is not a valid MLflow key; use up to 250 letters, digits, "
                    f"spaces and _ - . : /, as in {as_key(key)!r}"
                )
            _require_text(f"the value of the tag {key!r}", value, LONGEST_TAG)
        _require_text("the run's name", self.name or "", LONGEST_TAG)
        _require_text("the experiment's name", self.experiment or "", LONGEST_EXPERIMENT)
        if self.experiment and str(self.experiment).isspace():
            raise InputError("the experiment's name is blank; give a name, or leave it out")

    def if_wanted(self, track: bool | None) -> "Destination | None":
        """For Python callers, who log if they say so or, failing that, if they say where."""
        implied = self.tracking_uri or self.experiment or self.tags
        return self if (implied if track is None else track) else None

    def record(self, run: Path | None = None) -> dict[str, Any]:
        """For a manifest, which gets shared: a URI that may hold a secret is left out."""
        uri = store_uri(self.tracking_uri)
        record = vars(self) | {"tracking_uri": "" if secrets_in(uri) else uri}
        if run and (database := local_store(uri)):
            record["store_from_run"] = os.path.relpath(database, run.resolve())
        return record

    def after(self, record: Mapping[str, Any] | None, run: Path | None = None) -> "Destination":
        """What the folder `run` recorded, where this says nothing.

        A local store that has moved with the folder is followed, and one that has gone forgotten.
        """
        old = dict(record or {})
        uri = old.get("tracking_uri")
        if uri == "" and not (self.tracking_uri or os.getenv("MLFLOW_TRACKING_URI")):
            raise InputError(
                "this run's tracking URI may hold a password, so it was not stored; give "
                "--tracking-uri again, or --no-track"
            )
        if database := local_store(uri or ""):
            near = [run / old["store_from_run"]] if run and "store_from_run" in old else []
            uri = next((f"sqlite:///{x.resolve()}" for x in [*near, database] if x.exists()), None)
        tags = {  # a folder may hold tags that were never checked
            key: as_text(str(value), LONGEST_TAG)
            for key, value in as_keys(old.get("tags", {})).items()
            if key not in _OWN_TAGS
        }
        return replace(
            self,
            tracking_uri=self.tracking_uri or uri or None,
            experiment=self.experiment or old.get("experiment"),
            name=self.name or old.get("name"),
            tags=tags | dict(self.tags),
        )


def _require_text(what: str, text: str, longest: int) -> None:
    if as_text(str(text), longest) != str(text):
        raise InputError(f"{what} is not valid; give up to {longest:,} characters of UTF-8 text")


class Tracker:
    """Runs in one store, one after another: `begin`, any `log`s, and `end`.

    Nothing waits for MLflow but the endings, which raise a TrackingError if it failed or is late.
    What is late is still sent, even after this process has ended.
    """

    def __init__(
        self,
        to: Destination,
        warn: Callable[[str], None] = warnings.warn,
        interrupted: Callable[[], bool] = lambda: False,
    ) -> None:
        self.to, self._interrupted, self._deadline = to, interrupted, math.inf
        self._process = MlflowProcess.start(warn)
        experiment = to.experiment or os.environ.get("MLFLOW_EXPERIMENT_NAME") or "feint"
        self._process.send({"uri": store_uri(to.tracking_uri), "experiment": experiment})

    def __enter__(self) -> "Tracker":
        return self

    def __exit__(self, *error: object) -> None:
        self._process.close()

    def keep_to(self, end: float) -> None:
        """Stop waiting in time for a command that must end then, by time.perf_counter."""
        self._deadline = min(self._deadline, end - 1)

    def begin(
        self, key: str, name: str, params: Mapping[str, Any], parent: str = "", **tags: str
    ) -> None:
        """Open the run that has this key, which is made if the store has none.

        `parent` is the key of a run that this tracker began earlier.
        """
        texts = {str(k): str(v) for k, v in params.items()}
        opening = {"key": key, "name": str(name), "parent": parent}
        self._process.send(opening | {"params": texts, "tags": {**self.to.tags, **tags}})

    def begin_folder(
        self, folder: RunFolder, more: Mapping[str, str] | None = None, **tags: str
    ) -> None:
        manifest = folder.manifest
        params = {"game": manifest.game, "kind": manifest.kind, "game_hash": manifest.game_hash}
        params |= {f"set_{key}": value for key, value in manifest.overrides.items()}
        title = " ".join([manifest.game, *manifest.params.values(), manifest.settings["method"]])
        everything = params | manifest.settings | manifest.size | manifest.params | dict(more or {})
        self.begin(manifest.id, self.to.name or title, everything, **tags)

    def log(self, points: Iterable[Point]) -> None:
        """Points at steps that the run already has are left out, so a history may be sent again."""
        for point in points:
            self._process.send(_metrics(_series(point), point.iteration))

    def log_series(self, name: str, values: Iterable[float]) -> None:
        for step, value in enumerate(values):
            self._process.send(_metrics({name: value}, step))

    def end(
        self,
        status: str,
        files: Iterable[Path] = (),
        root: Path = Path(),
        extra: Path | None = None,
        note: Callable[[str], None] | None = None,
    ) -> str:
        """Upload files by their paths from `root`, and `extra`'s by its name; close the run.

        `note` is given the run's id first, so that it can write it in one of the files.
        """
        paths = {str(file.resolve()): str(file.relative_to(root).parent) for file in files}
        if extra is not None:
            paths |= {str(file): extra.resolve().name for file in extra.resolve().iterdir()}
        try:
            if note is not None:
                note(self._wait(self._process.ask({"ask": True})))
        finally:
            ending = {"status": status, "files": paths, "folder": str(root.resolve())}
            answer = self._process.ask(ending)
        return self._wait(answer)

    def end_folder(self, folder: RunFolder) -> None:
        """Log a stored result's figures and files, and note the MLflow run in its manifest."""
        assert folder.manifest.result is not None

        def note(run_id: str) -> None:
            folder.update(mlflow_run_id=run_id, mlflow=self.to.record(folder.path))

        last = folder.history()[-1]
        figures = dict(_numbers(folder.manifest.result.model_dump())) | _series(last)
        self._process.send(_metrics(figures, last.iteration) | {"final": True})
        self.end(folder.manifest.status, folder.files(), folder.path, note=note)

    def send(self, folder: RunFolder, more: Mapping[str, str] | None = None, **tags: str) -> None:
        """Log a finished run, with `more` parameters."""
        history = folder.history()
        self.begin_folder(folder, more, **tags)
        self.log(history)
        self.end_folder(folder)

    def _wait(self, answer: Future[str]) -> str:
        while not answer.done():
            now, trouble = time.perf_counter(), self._process.trouble
            if self._interrupted():
                self._deadline = min(self._deadline, now + _AFTER_SIGNAL)
            patience = _FOR_BUSY_STORE if trouble and trouble.answered else _FOR_DEAD_STORE
            if not (self._process.alive or answer.done()):
                raise TrackingError("MLflow logging failed (its process ended early)")
            if now >= self._deadline or (trouble and now >= trouble.since + patience):
                if trouble and not trouble.answered:
                    raise TrackingError(f"MLflow logging failed ({trouble.reason})")
                why = f" ({trouble.reason})" if trouble else ""
                raise TrackingError(f"MLflow is late{why}, so logging goes on in the background")
            wait([answer], timeout=0.1)
        return answer.result()


def _series(point: Point) -> dict[str, float]:
    return {
        key: getattr(point, key) for key in ("lower", "upper", "gap", "relative_gap", "seconds")
    }


def _metrics(values: Mapping[str, float], step: int) -> dict[str, Any]:
    """Infinite values are left out: MLflow would store them as 1.8e308."""
    finite = {key: float(value) for key, value in values.items() if math.isfinite(value)}
    return {"metrics": finite, "step": step, "time": time.time()}


def _numbers(facts: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, float]]:
    for key, value in facts.items():
        if isinstance(value, Mapping):
            yield from _numbers(value, f"{prefix}{key}_")
        elif isinstance(value, int | float):
            yield prefix + key, value
