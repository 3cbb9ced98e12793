"""A sweep's record and table."""

import itertools
import json
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import Any

import pyarrow as pa

from feint.solver.concealment.results.answer import STOPPED
from feint.solver.concealment.results.bootstrap import describe_bootstrap
from feint.solver.core.errors import InputError, listing
from feint.solver.core.loop import Bounds, Status
from feint.solver.core.units import format_bytes
from feint.solver.files.sheets import plain
from feint.solver.observer.recall import Recall
from feint.tracking.folder.claims import holds, require_unused
from feint.tracking.folder.manifest import new_id
from feint.tracking.folder.parquet import read_table

RECORD, TABLE, FIGURE = "sweep.json", "sweep.parquet", "sweep.png"
_MOST_REMARKS = 5  # different errors, and different warnings
_KIND = "feint sweep"
_MEASURED = "lower", "upper", "against_recall", "against_recall_ci95", "true_lower", "true_upper"
_RESAMPLED = "value", "kl", "win_probability"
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
    fresh = {"kind": _KIND, "format": 2, "id": new_id(), "game": name}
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
    true: dict[str, dict[str, Any]] = defaultdict(dict)
    for row, (end, tighter) in itertools.product(rows, (("lower", max), ("upper", min))):
        if row.get("observer") == str(Recall()) and row.get(end) is not None:
            best, key = true[game_of(row)], f"true_{end}"
            best[key] = tighter(row[end], best.setdefault(key, row[end]))
    varied = [f"set_{key}" for key in keys_of(rows[0])]
    varied += [
        f"name_{key}"
        for key in keys_of(rows[0])
        if any(row[f"name_{key}"] != row[f"set_{key}"] for row in rows)
    ]
    concealing = list(concealment_columns({})) if any("kl" in row for row in rows) else []
    kinds = {"dropped_runs": pa.int64(), "warning": pa.string()}
    schema = pa.schema(
        [
            (name, pa.string())
            for name in ("trial", "status", "observer", "method", "setup", *varied)
        ]
        + [("seed", pa.int64())]
        + [(name, pa.float64()) for name in _MEASURED]
        + [(name, kinds.get(name, pa.float64())) for name in concealing]
        + [("memories", pa.int64()), ("decisions", pa.int64()), ("seconds", pa.float64())]
        + [("ram_bytes", pa.int64()), ("run", pa.string()), ("error", pa.string())]
    )
    return pa.Table.from_pylist([{**row, **true[game_of(row)]} for row in rows], schema)


def concealment_columns(result: Row) -> dict[str, Any]:
    """What a table of runs says of a concealment game's result, besides its bounds."""
    columns = {key: result.get(key) for key in ("kl", "win_probability")}
    for key, end in itertools.product(_RESAMPLED, ("low", "high")):
        columns[f"{key}_{end}"] = ((result.get("bootstrap") or {}).get(key) or {}).get(end)
    columns["dropped_runs"] = (result.get("dropped") or {}).get("runs")
    warnings, found = list(result.get("warnings", ())), result.get("bootstrap")
    if "stopped_runs" in result:
        warnings.append(STOPPED.format(f"{result['stopped_runs']:,}"))
    if found and found["resamples"] < found["asked"]:
        warnings.append("The bootstrap was cut short; sweep again, with a longer --time-limit.")
    elif found and found["value"] is None:
        warnings += describe_bootstrap(result)
    return columns | {"warning": " ".join(warnings) or None}


def keys_of(row: Row) -> list[str]:
    """The keys that the sweep set."""
    return [column.removeprefix("set_") for column in row if column.startswith("set_")]


def game_of(row: Row) -> str:
    """The whole values of those keys."""
    return " ".join(f"{key}={row[f'set_{key}']}" for key in keys_of(row))


def setup_of(row: Row) -> str:
    """The observer, method and seed that were asked for. Format 1 has them only in the name."""
    if "setup" in row:
        return str(row["setup"] or "")
    return str(row["trial"]).removeprefix(game_of(row)).removesuffix("true game").strip()


def bounds_of(row: Row) -> Bounds | None:
    """A trial's bounds, if it has a result. The table leaves infinite ones empty."""
    if not row["run"]:
        return None
    unbounded = math.inf if row["status"] == Status.INFEASIBLE else -math.inf
    return Bounds(
        unbounded if row["lower"] is None else row["lower"],
        math.inf if row["upper"] is None else row["upper"],
    )


def remarks(table: pa.Table) -> list[str]:
    """What a reader must know about the trials, besides their numbers."""
    rows, lines = table.to_pylist(), []

    def those(chosen: Sequence[Row]) -> str:
        return "Every trial" if len(chosen) == len(rows) else listing(r["trial"] for r in chosen)

    for key in ("error", "warning"):
        texts = defaultdict(list)
        for row in rows:
            texts[row.get(key)].append(row)
        found = [f"{those(own)}: {text}" for text, own in texts.items() if text]
        lines += found[:_MOST_REMARKS]
        if more := len(found[_MOST_REMARKS:]):
            lines.append(f"The table's column {key} has {more:,} more.")
    if dropped := sorted({row.get("dropped_runs") or 0 for row in rows} - {0}):
        counts = " or ".join(f"{count:,}" for count in dropped)
        lines.append(f"Runs with an impossible step were dropped from the log: {counts}.")
    if any(row.get("value_low") is not None for row in rows):
        lines.append(
            "The bounds are proven for the average player that the log gives. The 95% bootstrap "
            "intervals beside them show how far another log could move each figure."
        )
    if late := [row for row in rows if row["status"] == Status.TIME_LIMIT]:
        widest = max(bounds.relative_gap for bounds in map(bounds_of, late) if bounds)
        lines.append(
            f"{len(late):,} of {len(rows):,} trials stopped at the time limit, with relative gaps "
            f"of up to {widest:.2g}. The same sweep again goes on with them, and --time-limit sets "
            "how long each may take."
        )
    return lines


def readable(table: pa.Table) -> pa.Table:
    """The table's main columns as text, less those that are empty or only repeat the value."""

    def interval(lower: float | None, upper: float | None) -> str:
        if lower is None:
            return ""
        return "[{}, {}]".format(*Bounds(lower, math.inf if upper is None else upper).text(6))

    def cells(row: Row) -> dict[str, str]:
        def shown(key: str, form: str) -> str:
            return "" if row.get(key) is None else form.format(row[key], **row)

        def resampled(key: str) -> str:
            low, high = row.get(f"{key}_low"), row.get(f"{key}_high")
            return (
                "" if low is None else f" ({low:.4g} to {math.inf if high is None else high:.4g})"
            )

        bounds = bounds_of(row)
        return {
            "trial": row["trial"],
            "status": row["status"],
            "value": interval(*bounds) + resampled("value") if bounds else "",
            "KL": shown("kl", "{:.5g}") + resampled("kl"),
            "win probability": shown("win_probability", "{:.5g}") + resampled("win_probability"),
            "against recall": shown("against_recall", "{:.4g} ± {against_recall_ci95:.2g}"),
            "true game": interval(row["true_lower"], row["true_upper"]),
            "memories": shown("memories", "{:,}"),
            "time": shown("seconds", "{:.1f} s"),
            "RAM": "" if row["ram_bytes"] is None else format_bytes(row["ram_bytes"]),
        }

    columns = pa.Table.from_pylist(list(map(cells, table.to_pylist()))).to_pydict()
    if columns["true game"] == columns["value"]:
        del columns["true game"]
    return pa.table({name: column for name, column in columns.items() if any(column)})
