"""Format 1 stored a concealment game without the states that no step leads to."""

from pathlib import Path
from typing import Any

import pyarrow as pa

from feint.solver.files.documents import read_document
from feint.tracking.folder.manifest import Manifest
from feint.tracking.folder.parquet import read_table


def unreached_states(run: Path, manifest: Manifest) -> dict[str, Any]:
    """Overrides that give each such state back to the stored game, in a draw of its own.

    Their names are among the winning states, or in the run's table `states`.
    """
    if (manifest.format, manifest.kind) != (1, "concealment"):
        return {}
    document, _ = read_document(run / "game/game.json")
    steps = read_table(run / "game/transitions.parquet")
    draws = read_table(run / "game/draws.parquet").to_pylist() if "draws" in document else []
    states = set(document.get("winning", ()))
    if "states" in manifest.tables:
        states.update(read_table(run / "states.parquet")["state"].to_pylist())
    states -= {row["to"] for row in draws}
    states -= {name for key in ("from", "to") for name in steps[key].unique().to_pylist()}
    added = [{"draw": -n, "to": name, "p": 1.0} for n, name in enumerate(sorted(states), 1)]
    return {"draws": pa.Table.from_pylist(draws + added), "exact_names": True} if added else {}
