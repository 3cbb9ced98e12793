"""Logging runs to MLflow: what is logged, and where to."""

import math
import os
import time
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from feint.solver.errors import InputError
from feint.solver.loop import Point
from feint.tracking.claims import RUNS
from feint.tracking.courier import Courier, local_store
from feint.tracking.folder import RunFolder

_SECONDS_TO_ANSWER = 120  # many processes may be waiting their turn at a new store
_SLOWEST_UPLOAD = 500_000  # bytes a second


def store_uri(given: str | None) -> str:
    """The tracking URI in force."""
    uri = given or os.environ.get("MLFLOW_TRACKING_URI")
    database = local_store(uri) if uri else (RUNS / "mlflow.db").resolve()
    return f"sqlite:///{database}" if database else str(uri)


@dataclass(frozen=True)
class Destination:
    """Where a run is logged, and under what name."""

    tracking_uri: str | None = None
    experiment: str | None = None
    name: str | None = None
    tags: Mapping[str, str] = field(default_factory=dict)

    def if_wanted(self, track: bool | None) -> "Destination | None":
        """For Python callers, who log if they say so or, failing that, if they say where."""
        implied = self.tracking_uri or self.experiment or self.tags
        return self if (implied if track is None else track) else None

    def record(self) -> dict[str, Any]:
        """For a manifest, which gets shared: a URI that may hold a secret is left out."""
        uri = store_uri(self.tracking_uri)
        public = local_store(uri) or not ("@" in uri or urlsplit(uri).query)
        return vars(self) | {"tracking_uri": uri if public else "", "tags": dict(self.tags)}

    def after(self, record: Mapping[str, Any] | None) -> "Destination":
        """What was recorded, where this says nothing. A local store that has gone is forgotten."""
        old = Destination(**record or {})
        if old.tracking_uri == "" and not (self.tracking_uri or os.getenv("MLFLOW_TRACKING_URI")):
            raise InputError(
                "this run's tracking URI may hold a password, so it was not stored; give "
                "--tracking-uri again, or --no-track"
            )
        if (database := local_store(old.tracking_uri or "")) and not database.exists():
            old = replace(old, tracking_uri=None)
        given: dict[str, Any] = {key: value for key, value in vars(self).items() if value}
        given["tags"] = {**old.tags, **self.tags}
        return replace(old, **given)


class Tracker:
    """Runs in one store, one after another: `begin`, any `log`s, and `end`.

    Nothing waits for MLflow until `run_id` or `end`, which raise a TrackingError if it failed.
    """

    def __init__(self, to: Destination) -> None:
        self.to, self._courier = to, Courier.hire()
        experiment = to.experiment or os.environ.get("MLFLOW_EXPERIMENT_NAME", "feint")
        database = local_store(uri := store_uri(to.tracking_uri))
        self._courier.send({"uri": uri, "file": str(database or ""), "experiment": experiment})

    def __enter__(self) -> "Tracker":
        return self

    def __exit__(self, *error: object) -> None:
        self._courier.close()

    def begin(self, key: str, name: str, params: Mapping[str, Any], **tags: str) -> None:
        """Open the run that has this key, which is made if the store has none."""
        texts = [{str(k): str(v) for k, v in x.items()} for x in (params, {**self.to.tags, **tags})]
        self._courier.send({"key": key, "name": name, "params": texts[0], "tags": texts[1]})

    def begin_folder(
        self, folder: RunFolder, more: Mapping[str, str] | None = None, **tags: str
    ) -> None:
        manifest = folder.manifest
        params = {"game": manifest.game, "kind": manifest.kind, "game_hash": manifest.game_hash}
        title = " ".join([manifest.game, *manifest.params.values(), manifest.settings["method"]])
        everything = params | manifest.settings | manifest.size | manifest.params | dict(more or {})
        self.begin(manifest.id, self.to.name or title, everything, **tags)

    def log(self, points: Iterable[Point]) -> None:
        """Points at steps that the run already has are left out, so a history may be sent again."""
        for point in points:
            self._courier.send(_metrics(_series(point), point.iteration))

    def log_series(self, name: str, values: Iterable[float]) -> None:
        for step, value in enumerate(values):
            self._courier.send(_metrics({name: value}, step))

    def run_id(self) -> str:
        self._courier.send({"ask": True})
        return self._courier.reply(_SECONDS_TO_ANSWER)

    def end(
        self,
        status: str,
        files: Iterable[Path] = (),
        root: Path = Path(),
        extra: Path | None = None,
    ) -> str:
        """Upload files by their paths from `root`, and `extra`'s by its name; close the run."""
        paths = {str(file.resolve()): str(file.relative_to(root).parent) for file in files}
        if extra is not None:
            paths |= {str(file): extra.resolve().name for file in extra.resolve().iterdir()}
        self._courier.send({"status": status, "files": paths, "folder": str(root.resolve())})
        size = sum(Path(path).stat().st_size for path in paths)
        return self._courier.reply(_SECONDS_TO_ANSWER + size / _SLOWEST_UPLOAD)

    def end_folder(self, folder: RunFolder) -> None:
        """Log a stored result's figures and files, and note the MLflow run in its manifest."""
        assert folder.manifest.result is not None
        run_id, last = self.run_id(), folder.history()[-1]
        folder.update(mlflow_run_id=run_id, mlflow=self.to.record())
        figures = dict(_numbers(folder.manifest.result.model_dump())) | _series(last)
        self._courier.send(_metrics(figures, last.iteration) | {"final": True})
        self.end(folder.manifest.status, folder.files(), folder.path)

    def send(self, folder: RunFolder, more: Mapping[str, str] | None = None, **tags: str) -> None:
        """Log a finished run, with `more` parameters."""
        self.begin_folder(folder, more, **tags)
        self.log(folder.history())
        self.end_folder(folder)


def _series(point: Point) -> dict[str, float]:
    return {
        key: getattr(point, key) for key in ("lower", "upper", "gap", "relative_gap", "seconds")
    }


def _metrics(values: Mapping[str, float], step: int) -> dict[str, Any]:
    """Infinite values are left out: MLflow would store them as 1.8e308."""
    finite = {key: value for key, value in values.items() if math.isfinite(value)}
    return {"metrics": finite, "step": step, "time": time.time()}


def _numbers(facts: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, float]]:
    for key, value in facts.items():
        if isinstance(value, Mapping):
            yield from _numbers(value, f"{prefix}{key}_")
        elif isinstance(value, int | float):
            yield prefix + key, value
