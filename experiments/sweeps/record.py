"""A sweep's record and table."""

import json
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import Any

import pyarrow as pa

from feint.solver.core.errors import InputError
from feint.solver.core.loop import Bounds
from feint.solver.core.units import format_bytes
from feint.solver.files.sheets import plain
from feint.solver.observer.recall import Recall
from feint.tracking.folder.claims import holds, require_unused
from feint.tracking.folder.manifest import new_id
from feint.tracking.folder.parquet import read_table

RECORD, TABLE, FIGURE = FILES = "sweep.json", "sweep.parquet", "sweep.png"
_KIND = "feint sweep"
_MEASURED = "lower", "upper", "against_recall", "against_recall_ci95", "true_lower", "true_upper"
Row = Mapping[str, Any]


def is_sweep(path: object) -> bool:
    return isinstance(path, str | PathLike) and holds(Path(path), RECORD)


def read_record(path: Path, name: str) -> dict[str, Any]:
    """What the folder says of its sweep, or a new record if the folder is free."""
    with suppress(OSError, ValueError):
        record = json.loads((path / RECORD).read_bytes())
        if isinstance(record, dict) and record.get("kind") == _KIND:
            return record
    require_unused(path)
    fresh = {"kind": _KIND, "format": 1, "id": new_id(), "game": name}
    return fresh | {"mlflow_run_id": None, "peaks": {}}


def read_sweep(home: Path) -> tuple[str, str, pa.Table]:
    """A finished sweep's title, id and table."""
    try:
        record = json.loads((home / RECORD).read_bytes())
        title, key = f"{record['game']} sweep", str(record["id"])
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{home / RECORD} is damaged ({error}); restore it") from None
    if not (home / TABLE).is_file():
        raise InputError(f"{home} has no {TABLE}; let the sweep finish first")
    return title, key, plain(read_table(home / TABLE))


def tabulate(rows: Sequence[Row]) -> pa.Table:
    """The trials' rows, each with the tightest bounds that any proved on its true game."""
    true: dict[str, dict[str, float]] = defaultdict(dict)
    for row in rows:
        if row.get("observer") == str(Recall()) and row.get("run"):
            best = true[game_of(row)]
            best["true_lower"] = max(float(row["lower"]), best.get("true_lower", -math.inf))
            best["true_upper"] = min(float(row["upper"]), best.get("true_upper", math.inf))
    varied = [key for key in rows[0] if key.startswith("set_")]
    schema = pa.schema(
        [(name, pa.string()) for name in ("trial", "status", "observer", "method", *varied)]
        + [("seed", pa.int64())]
        + [(name, pa.float64()) for name in _MEASURED]
        + [("memories", pa.int64()), ("decisions", pa.int64()), ("seconds", pa.float64())]
        + [("ram_bytes", pa.int64()), ("run", pa.string()), ("error", pa.string())]
    )
    return pa.Table.from_pylist([{**row, **true[game_of(row)]} for row in rows], schema)


def game_of(row: Row) -> str:
    """The values of the varied keys."""
    return " ".join(f"{key[4:]}={value}" for key, value in row.items() if key.startswith("set_"))


def readable(table: pa.Table) -> pa.Table:
    """The table's main columns as text, less those that are empty."""

    def interval(lower: float | None, upper: float | None) -> str:
        if lower is None:
            return ""
        return "[{}, {}]".format(*Bounds(lower, math.inf if upper is None else upper).text(6))

    def cells(row: Row) -> list[str]:
        earned = "{against_recall:.4g} ± {against_recall_ci95:.2g}"
        return [
            row["trial"],
            row["status"],
            interval(row["lower"], row["upper"]),
            "" if row["against_recall"] is None else earned.format(**row),
            interval(row["true_lower"], row["true_upper"]),
            "" if row["memories"] is None else f"{row['memories']:,}",
            "" if row["seconds"] is None else f"{row['seconds']:.1f} s",
            "" if row["ram_bytes"] is None else format_bytes(row["ram_bytes"]),
        ]

    header = ["trial", "status", "value", "against recall", "true game", "memories", "time", "RAM"]
    columns = zip(header, zip(*map(cells, table.to_pylist()), strict=True), strict=True)
    return pa.table({name: list(column) for name, column in columns if any(column)})
