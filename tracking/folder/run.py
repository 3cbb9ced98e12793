"""Run folders: a manifest, the game, the history and the policies. Each file is written atomically.

A folder whose manifest has a result is complete.
"""

import json
import math
import shutil
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from pathlib import Path
from types import MappingProxyType
from typing import Any, Self

import pyarrow as pa

from feint.solver.core.errors import InputError, SolverError, VerificationError
from feint.solver.core.game import Game, JsonFile
from feint.solver.core.loop import Point, Status
from feint.solver.core.result import Result, Tables
from feint.solver.core.texts import checksum
from feint.solver.families import family, read_game
from feint.tracking.folder.atomic import replacing, write_json
from feint.tracking.folder.checkpoints import Checkpoints
from feint.tracking.folder.claims import LOCK, MANIFEST, holds, locked, new_path, require_unused
from feint.tracking.folder.manifest import FORMAT, Manifest, StatedResult
from feint.tracking.folder.migrations import facts_of_format_1, from_format_1, unreached_states
from feint.tracking.folder.parquet import (
    is_whole,
    read_pieces,
    read_table,
    write_table,
    write_tables,
)

GAME, HISTORY = "game/game.json", "history.parquet"


@dataclass(frozen=True)
class StoredAnswer:
    """An answer whose tables are read from a folder when they are wanted."""

    path: Path
    manifest: Manifest
    fields: dict[str, Any]

    def tables(self) -> Mapping[str, Callable[[], Iterator[pa.Table]]]:
        return {name: partial(self._read, name) for name in self.manifest.tables}

    def _read(self, name: str, inspect: Callable[[pa.Table], object] = id) -> Iterator[pa.Table]:
        if RunFolder.open(self.path).manifest.tables != self.manifest.tables:
            raise InputError(
                f"the run in {self.path} has gone on since this solution was made; open it again"
            )
        return read_pieces(self.path / f"{name}.parquet", inspect)

    @contextmanager
    def audited(self) -> Iterator[Tables]:
        """The tables, read afresh. Afterwards it fails unless all is as the run wrote it."""
        manifest, found = self.manifest, dict[str, str]()

        def summed(name: str) -> Iterator[pa.Table]:
            sums: list[int] = []
            yield from self._read(name, lambda piece: sums.append(checksum(piece)))
            found[name] = f"{sum(sums) % 2**64:016x}"

        yield Tables({name: partial(summed, name) for name in manifest.tables})
        if (manifest.format > 1 or manifest.seal) and manifest.seal != manifest.digest():
            raise VerificationError(f"{MANIFEST} has been edited since the run wrote it")
        for name, written in manifest.tables.items():
            if name not in found:
                deque(summed(name), 0)
            if found[name] != written:
                raise VerificationError(f"{name} has been edited since the run wrote it")

    def facts(self) -> dict[str, Any]:
        return dict(self.fields)


class RunFolder:
    """A folder that one run owns."""

    def __init__(self, path: Path, manifest: Manifest) -> None:
        self.path, self.manifest, self.checkpoints = path, manifest, Checkpoints(path)

    @classmethod
    @contextmanager
    def create(
        cls,
        path: Path | None,
        game: Game,
        settings: Mapping[str, Any],
        size: Mapping[str, Any],
        inputs: Mapping[str, Callable[[], Iterator[pa.Table]]] | None = None,
        **fields: Any,
    ) -> Iterator[Self]:
        """Claim a new or empty folder. If the block fails with nothing worth keeping, undo that."""
        path = path or new_path(game.name)
        require_unused(path)
        made = not path.exists()
        fields |= {"settings": dict(settings), "size": dict(size), "version": version("feint")}
        fields["overrides"] = dict(game.overrides)
        folder = cls(
            path, Manifest(game=game.name, kind=game.kind, game_hash=game.fingerprint, **fields)
        )
        with locked(path):
            require_unused(path)  # again: another run may have come and gone
            try:
                folder._write_game(game)
                folder._write_tables(inputs or {})
                folder.update()
                yield folder
            except BaseException:
                if folder.manifest.result is None and not folder.checkpoints.exist():
                    folder._remove(made)
                raise

    @classmethod
    @contextmanager
    def claim(cls, path: Path) -> Iterator[Self]:
        """Open a folder in order to write it."""
        cls.open(path)  # so that no lock is left in a folder that is not a run's
        with locked(path):
            yield cls.open(path)

    @classmethod
    def open(cls, path: Path) -> Self:
        begun = holds(path, LOCK)
        try:
            data = json.loads((path / MANIFEST).read_bytes())
            if isinstance(data, dict) and data.get("format", FORMAT) > FORMAT:
                raise InputError(f"{path} was written by a newer feint; upgrade to open it")
            return cls(path, Manifest.model_validate(data))
        except InputError:
            raise
        except OSError:
            if begun:
                raise InputError(
                    f"the run in {path} was killed as it began, and no checkpoint was reached; "
                    "repeat its `feint solve` command"
                ) from None
            raise InputError(
                f"{str(path)!r} is not a run folder: it has no {MANIFEST}; give the folder that "
                "`feint solve` printed"
            ) from None
        except (ValueError, TypeError) as error:
            reason = " ".join(str(error).split("For further")[0].split())
            raise InputError(f"{path / MANIFEST} is damaged: {reason}") from None

    def write(self, result: Result) -> None:
        """Store a result. An earlier one stays whole until all of the new one is on disk."""
        if unreached_states(self.path, self.manifest):
            self._write_game(result.game)
        history = pa.table(dict(zip(Point._fields, zip(*result.history, strict=True), strict=True)))
        outcome = StatedResult(**result.summary())
        meaning = family(result.game).meaning(result.game, result.answer.facts(), result.bounds)
        makers = {**result.answer.tables(), "history": lambda: iter([history])}
        checksums = self._write_tables(makers, lambda: self.update(status="running", result=None))
        self.manifest = self.manifest.model_copy(
            update={
                "format": FORMAT,
                "status": str(result.status),
                "result": outcome,
                "meaning": meaning,
                "history": checksums.pop("history"),
                "tables": checksums,
                "settings": dict(result.settings),
            }
        )
        self.update(seal=self.manifest.digest())

    def update(self, **changes: Any) -> None:
        """Rewrite the manifest."""
        manifest = self.manifest.model_copy(update=changes)
        write_json(self.path / MANIFEST, manifest.model_dump())
        self.manifest = manifest

    def game(self) -> Game:
        restored = unreached_states(self.path, self.manifest)
        game = read_game(self.path / GAME, restored, self.manifest.game)
        if game.fingerprint != self.manifest.game_hash:
            raise VerificationError(f"the game in {self.path} is not the one that was solved")
        game.overrides = self.manifest.overrides
        return game

    def table(self, name: str) -> pa.Table:
        return read_table(self.path / f"{name}.parquet")

    def files(self) -> list[Path]:
        """What feint wrote, checkpoints aside. Users keep other things in folders too."""
        tables = (f"{name}.parquet" for name in {*self.manifest.tables, "memory"})
        named = (self.path / name for name in (MANIFEST, HISTORY, *tables))
        game = (self.path / GAME).parent
        parts = (
            game / f"{key}.{kind}"
            for key in json.loads((self.path / GAME).read_bytes())
            for kind in ("json", "parquet")
        )
        return [file for file in (*named, self.path / GAME, *parts) if file.is_file()]

    def last_point(self) -> Point | None:
        """The stored result's bounds; None if there is none, or a file of it is cut short."""
        whole = all(is_whole(self.path / f"{name}.parquet") for name in self.manifest.tables)
        try:
            return self.history()[-1] if whole and self.manifest.result else None
        except VerificationError:
            return None

    def facts(self) -> dict[str, Any]:
        """The family's own fields of the stored result, if there is one."""
        return (self.manifest.result.model_extra or {}) if self.manifest.result else {}

    def history(self) -> tuple[Point, ...]:
        if self.manifest.result is None:
            raise InputError(
                f"{self.path} holds no result: its run is still going, or was cut short; "
                "`feint resume` goes on with it"
            )
        table = read_table(self.path / HISTORY)
        if f"{checksum(table):016x}" != self.manifest.history:
            raise VerificationError(f"{self.path / HISTORY} has been edited since the run wrote it")
        return tuple(Point(**row) for row in table.to_pylist())

    def read(self, game: Game | None = None) -> Result:
        """The stored result. `game` spares reading the game again."""
        history, manifest, outcome = self.history(), self.manifest, self.manifest.result
        assert outcome is not None
        fields = outcome.model_dump(
            include=set(StatedResult.model_fields) - {"game", "lower", "upper"}
        )
        facts = self.facts()
        if manifest.format == 1:
            facts = facts_of_format_1(outcome.method, facts)
        unbounded = math.inf if outcome.status == Status.INFEASIBLE else -math.inf
        result = Result(
            game=game or self.game(),
            lower=unbounded if outcome.lower is None else outcome.lower,
            upper=math.inf if outcome.upper is None else outcome.upper,
            settings=MappingProxyType(manifest.settings),
            size=MappingProxyType(manifest.size),
            history=history,
            answer=StoredAnswer(self.path.resolve(), manifest, facts),
            **fields,
        )
        return from_format_1(result) if manifest.format == 1 else result

    def _write_tables(
        self,
        makers: Mapping[str, Callable[[], Iterator[pa.Table]]],
        first: Callable[[], object] = lambda: None,
    ) -> dict[str, str]:
        """Write all, call `first`, and only then put them in place. Returns their checksums."""
        with ExitStack() as stack:
            sources = {
                stack.enter_context(replacing(self.path / f"{name}.parquet")): pieces()
                for name, pieces in makers.items()
            }
            try:
                checksums = write_tables(sources)
                for file in sources:
                    file.flush()
            except OSError as error:  # which of the files it was is not known
                reason = error.strerror or error
                raise SolverError(f"cannot write the tables in {self.path}: {reason}") from error
            first()
        return {name: f"{total:016x}" for name, total in zip(makers, checksums, strict=True)}

    def _write_game(self, game: Game) -> None:
        document, folder = game.document(), (self.path / GAME).parent
        folder.mkdir(exist_ok=True)
        for key, value in document.items():
            if isinstance(value, pa.Table):
                document[key] = f"{key}.parquet"
                with replacing(folder / document[key]) as file:
                    write_table(file, [value])
            elif isinstance(value, JsonFile):
                document[key] = f"{key}.json"
                write_json(folder / document[key], value.content, indent=None)
        write_json(self.path / GAME, document)

    def _remove(self, whole: bool) -> None:
        """The folder was empty when it was claimed."""
        for folder in ((self.path / GAME).parent, self.checkpoints.latest.parent):
            shutil.rmtree(folder, ignore_errors=True)
        for file in (*self.path.glob("*.parquet"), self.path / MANIFEST, self.path / LOCK):
            file.unlink(missing_ok=True)
        if whole and not any(self.path.iterdir()):
            self.path.rmdir()
