"""What `evaluate`, `learn` and `detect` return: figures, sentences and tables."""

import html
import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Self, TypeVar

import numpy as np
import pyarrow as pa
from pydantic import BeforeValidator, Field

from feint.solver.concealment.game.game import ConcealmentGame
from feint.solver.concealment.game.logs import Log
from feint.tracking.folder.atomic import drafted, require_new
from feint.tracking.folder.parquet import write_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SUMMARY = "summary.json"


def _to_several(value: Any) -> Any:
    return value.split(",") if isinstance(value, str) else np.atleast_1d(value).tolist()


_T = TypeVar("_T")
# A setting that takes 5, [5, 10] or "5,10"
Several = Annotated[list[_T], BeforeValidator(_to_several), Field(min_length=1, max_length=100)]


@dataclass(frozen=True, eq=False)
class Report:
    """A study's results. `report["auc"]` is a field of its summary."""

    game: ConcealmentGame
    figures: Mapping[str, Any] = field(repr=False)
    lines: list[str] = field(repr=False)
    tables: Mapping[str, pa.Table] = field(repr=False)
    folder: Path | None = None

    def summary(self) -> dict[str, Any]:
        """The results as strict JSON values. An infinite number is None."""
        folder = str(self.folder.resolve()) if self.folder else None
        return {"game": self.game.name, **self.figures, "folder": folder}

    def warned(self, warnings: list[str]) -> Self:
        """The same report, with any warnings among its figures, and ahead of its sentences."""
        if not warnings:
            return self
        figures = {**self.figures, "warnings": list(warnings)}
        return replace(self, figures=figures, lines=warnings + self.lines)

    def of_log(self, log: Log | None) -> Self:
        """The same report, with the runs that were dropped from its log."""
        if log is None or log.dropped is None:
            return self
        return replace(
            self,
            figures={**self.figures, "dropped": log.dropped._asdict()},
            lines=[f"{log.dropped} The table impossible_steps lists them.", *self.lines],
            tables={**self.tables, "impossible_steps": log.impossible_steps},
        )

    def plots(self) -> dict[str, "Figure"]:
        """The matplotlib figures that `save` writes, by name."""
        return {}

    def __getitem__(self, key: str) -> Any:
        return self.summary()[key]

    def save(self, path: str | PathLike[str]) -> Self:
        """Write the summary, the tables and any figure to a new folder, all at once."""
        require_new(target := Path(path))
        saved, described = replace(self, folder=target), {"game_hash": self.game.fingerprint}
        with drafted(target) as draft:
            draft.mkdir()
            for name, table in self.tables.items():
                with (draft / f"{name}.parquet").open("wb") as file:
                    write_table(file, [table])
            for name, figure in self.plots().items():
                from feint.experiments.reports.figures.basics import save

                save(figure, draft / f"{name}.png", draft / f"{name}.pdf")
            text = json.dumps(saved.summary() | described, indent=2, allow_nan=False)
            (draft / SUMMARY).write_text(text + "\n")
        return saved

    def __str__(self) -> str:
        return "\n".join(self.lines)

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(str(self))}</pre>"
