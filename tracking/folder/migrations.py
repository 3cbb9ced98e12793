"""Games and results of earlier formats, in today's terms. Their folders are left as they are."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa

from feint.solver.core.loop import Status
from feint.solver.core.result import Result
from feint.solver.files.documents import read_document
from feint.solver.observer.policies.pair import CONTROLLER_FORM, MEMORY_FORM
from feint.tracking.folder.manifest import Manifest
from feint.tracking.folder.parquet import read_table


def unreached_states(run: Path, manifest: Manifest) -> dict[str, Any]:
    """Format 1 stored a concealment game without the states that no step leads to.

    These overrides give each back, in a draw of its own. Their names are among the winning states,
    or in the run's table `states`.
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


def facts_of_format_1(method: str, facts: dict[str, Any]) -> dict[str, Any]:
    """Format 1 named no forms: `belief` stored controllers, and the other methods memories."""
    if "observer" not in facts:  # a concealment game
        return facts
    form = CONTROLLER_FORM if method == "belief" else MEMORY_FORM
    return facts | {"forms": {"swarm": form, "observer": form}}


def from_format_1(result: Result) -> Result:
    """Format 1 called a gap closed under 0.001 × `gap` × the median payoff, however wide it was.

    Such a run's bounds hold, but it has not converged.
    """
    gap = result.settings["gap"]
    if result.status != Status.CONVERGED or result.game.stopping(gap).closed(result.bounds):
        return result
    if result.gap > 1e-3 * gap * 2.0**44 * result.game.widest_margin:  # over any median payoff
        return result
    reason = "an earlier feint took this gap for closed; `feint resume` goes on with it"
    return replace(result, status=Status.STALLED, stalled=reason)
