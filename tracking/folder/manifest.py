"""The manifest of a run folder: what was run, how it ended, and the checksums of its tables."""

import hashlib
import json
import secrets
from typing import Annotated, Any

import pydantic

from feint.solver.core.loop import Status

FORMAT = 2
_SEALED = {"status", "game", "overrides", "params", "settings", "size", "result", "meaning"}


def new_id() -> str:
    return secrets.token_hex(16)


class StatedResult(pydantic.BaseModel, extra="allow", defer_build=True):
    """The family's own facts, such as the form of each side's policy, are the extra fields."""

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
    id: str = pydantic.Field(default_factory=new_id)  # by which its MLflow run is found
    game: str
    kind: str
    game_hash: str
    overrides: dict[str, str] = {}  # the keys of its file or example that were replaced
    params: dict[str, str] = {}  # what else says which game the bounds are about
    asked: dict[str, Any] = {}  # the settings as given, which a resumed run inherits
    settings: dict[str, Any]  # the same, with feint's choices filled in
    size: dict[str, Any]
    result: StatedResult | None = None
    meaning: list[str] = []
    tables: dict[Annotated[str, pydantic.Field(pattern=r"^\w+$")], str] = {}  # with checksums
    history: str = ""  # its checksum
    mlflow: dict[str, Any] | None = None  # where the run is logged
    mlflow_run_id: str | None = None
    seal: str = ""  # `digest()` when the result was written; format 1 has none

    def digest(self) -> str:
        """A hash of all that is stated about the result. It shows edits, but is no signature."""
        stated = self.model_dump(mode="json", include=_SEALED)
        return hashlib.sha256(json.dumps(stated, sort_keys=True).encode()).hexdigest()
