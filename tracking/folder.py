"""Run folders: a manifest, the game, the history and the policies. Each file is written atomically.

The manifest is written last, so a folder whose manifest has a result is complete.
"""

import json
import math
import os
import re
import secrets
import shutil
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any, BinaryIO, Self

import pyarrow as pa
import pydantic

from feint.solver.errors import InputError, SolverError, VerificationError
from feint.solver.families import read_game
from feint.solver.game import Game, JsonFile
from feint.solver.loop import Bounds, Point, Status
from feint.solver.result import Result
from feint.tracking.parquet import checksum, read_table, write_table

FORMAT = 1
RUNS = Path("feint-runs")
MANIFEST, GAME, HISTORY = "manifest.json", "game/game.json", "history.parquet"


class _Outcome(pydantic.BaseModel, extra="allow", defer_build=True):
    """The family's own facts are the extra fields."""

    game: str
    status: Status
    lower: float | None
    upper: float | None
    method: str
    iterations: int
    build_seconds: float
    solve_seconds: float


class Manifest(pydantic.BaseModel, defer_build=True):
    format: int = FORMAT
    version: str
    status: str = "running"
    game: str
    game_hash: str
    settings: dict[str, Any]
    size: dict[str, Any]
    result: _Outcome | None = None
    meaning: list[str] = []
    tables: dict[Annotated[str, pydantic.Field(pattern=r"^\w+$")], str] = {}  # with checksums
    mlflow_run_id: str | None = None


@dataclass(frozen=True)
class StoredAnswer:
    """An answer whose tables are read from a folder when they are wanted."""

    path: Path
    names: list[str]
    fields: dict[str, Any]
    sentences: list[str]

    def tables(self) -> Mapping[str, Callable[[], Iterator[pa.Table]]]:
        return {name: partial(read_table, self.path / f"{name}.parquet") for name in self.names}

    def facts(self) -> dict[str, Any]:
        return dict(self.fields)

    def meaning(self, bounds: Bounds) -> list[str]:
        return list(self.sentences)


class RunFolder:
    """A folder that one run owns."""

    def __init__(self, path: Path, manifest: Manifest) -> None:
        self.path, self.manifest = path, manifest

    @classmethod
    @contextmanager
    def create(
        cls, path: Path | None, game: Game, settings: Mapping[str, Any], size: Mapping[str, Any]
    ) -> Iterator[Self]:
        """Claim a new or empty folder. If the block ends with no result in it, undo that."""
        path = path or new_path(game.name)
        require_unused(path)
        made = not path.exists()
        try:
            (path / GAME).parent.mkdir(parents=True)  # of two runs that race here, one fails
        except OSError as error:
            raise InputError(
                f"the run folder {str(path)!r} cannot be made ({error.strerror}); choose another"
            ) from None
        described: dict[str, Any] = {
            "settings": _finite(settings),
            "size": dict(size),
            "version": version("feint"),
        }
        folder = cls(path, Manifest(game=game.name, game_hash=game.fingerprint, **described))
        try:
            folder._write_game(game)
            folder._write_manifest()
            yield folder
        finally:
            if folder.manifest.result is None:
                shutil.rmtree((path / GAME).parent)
                for name in (MANIFEST, HISTORY, *(f"{t}.parquet" for t in folder.manifest.tables)):
                    (path / name).unlink(missing_ok=True)
                if made and not any(path.iterdir()):
                    path.rmdir()

    @classmethod
    def open(cls, path: Path) -> Self:
        try:
            data = json.loads((path / MANIFEST).read_bytes())
            if isinstance(data, dict) and data.get("format", FORMAT) > FORMAT:
                raise InputError(f"{path} was written by a newer feint; upgrade to open it")
            return cls(path, Manifest.model_validate(data))
        except InputError:
            raise
        except OSError:
            raise InputError(
                f"{str(path)!r} is not a run folder: it has no {MANIFEST}; give the folder that "
                "`feint solve` printed"
            ) from None
        except (ValueError, TypeError) as error:
            reason = " ".join(str(error).split("For further")[0].split())
            raise InputError(f"{path / MANIFEST} is damaged: {reason}") from None

    def write(self, result: Result) -> None:
        """Store a result."""
        for name, pieces in result.answer.tables().items():
            with self._replace(f"{name}.parquet") as file:
                self.manifest.tables[name] = f"{write_table(file, pieces()):016x}"
        history = pa.table(dict(zip(Point._fields, zip(*result.history, strict=True), strict=True)))
        with self._replace(HISTORY) as file:
            write_table(file, [history])
        self._write_manifest(
            status=str(result.status),
            result=_Outcome(**result.summary()),
            meaning=result.answer.meaning(result.bounds),
        )

    def note_mlflow_run(self, run_id: str) -> None:
        self._write_manifest(mlflow_run_id=run_id)

    def read(self) -> Result:
        """The stored result."""
        manifest, outcome = self.manifest, self.manifest.result
        if outcome is None:
            raise InputError(f"{self.path} holds no result: its run is still going, or was killed")
        rows = next(read_table(self.path / HISTORY, Point._fields)).to_pylist()
        fields = outcome.model_dump(include=set(_Outcome.model_fields) - {"game", "lower", "upper"})
        unbounded = math.inf if outcome.status == Status.INFEASIBLE else -math.inf
        return Result(
            game=read_game(self.path / GAME, {}, manifest.game),
            lower=unbounded if outcome.lower is None else outcome.lower,
            upper=math.inf if outcome.upper is None else outcome.upper,
            settings=manifest.settings,
            size=manifest.size,
            history=tuple(Point(**row) for row in rows),
            answer=StoredAnswer(
                self.path.resolve(),
                list(manifest.tables),
                outcome.model_extra or {},
                manifest.meaning,
            ),
            **fields,
        )

    def check_unchanged(self, tables: Mapping[str, pa.Table]) -> None:
        """Fail unless these tables hold the rows that the run wrote."""
        for name, written in self.manifest.tables.items():
            if f"{checksum(tables[name]):016x}" != written:
                raise VerificationError(f"{name} has been edited since the run wrote it")

    def _write_game(self, game: Game) -> None:
        document = game.document()
        for key, value in document.items():
            if isinstance(value, pa.Table):
                document[key] = f"{key}.parquet"
                with self._replace(f"game/{key}.parquet") as file:
                    write_table(file, [value])
            elif isinstance(value, JsonFile):
                document[key] = f"{key}.json"
                self._write_json(f"game/{key}.json", value.content, indent=None)
        self._write_json(GAME, document)

    def _write_manifest(self, **changes: Any) -> None:
        manifest = self.manifest.model_copy(update=changes)
        self._write_json(MANIFEST, manifest.model_dump())
        self.manifest = manifest

    def _write_json(self, name: str, value: Any, indent: int | None = 2) -> None:
        with self._replace(name) as file:
            file.write(json.dumps(value, indent=indent, ensure_ascii=False).encode() + b"\n")

    @contextmanager
    def _replace(self, name: str) -> Iterator[BinaryIO]:
        target = self.path / name
        partial_file = target.with_name(f".{target.name}.partial")
        try:
            with partial_file.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            partial_file.replace(target)
        except OSError as error:
            raise SolverError(f"cannot write {target}: {error.strerror or error}") from error
        finally:
            partial_file.unlink(missing_ok=True)


def new_path(name: str) -> Path:
    """A name for a new folder in feint-runs."""
    stem = re.sub(r"[^\w-]+", "-", name)[:40].strip("-")
    return RUNS / f"{stem}-{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}"


def require_unused(path: Path) -> None:
    """Refuse a path where a run would overwrite something."""
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise InputError(
            f"{str(path)!r} already exists, and feint never overwrites; name a new run folder"
        )


def _finite(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {key: None if value == math.inf else value for key, value in settings.items()}
