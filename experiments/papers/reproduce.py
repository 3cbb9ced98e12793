"""Both papers' results, regenerated into a page and into MLflow."""

from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from feint.experiments.papers import identity, swarm
from feint.experiments.papers.findings import Effort, Reproduction
from feint.experiments.reports.report import Page, publish
from feint.experiments.runs.display import Display, Progress
from feint.solver.core.errors import suggest
from feint.solver.core.places import Place
from feint.tracking.folder.atomic import require_new
from feint.tracking.folder.claims import new_path
from feint.tracking.folder.manifest import new_id
from feint.tracking.mlflow.tracker import Destination, Tracker

PARTS: dict[str, Callable[[Effort], Reproduction]] = {
    "swarm-figure-2": swarm.figure_2,
    "swarm-figure-3": swarm.figure_3,
    "identity-figure-1": identity.figure_1,
    "identity-table-1": identity.table_1,
    "identity-figure-2": identity.figure_2,
}


def reproduce(
    *parts: str,
    out: str | PathLike[str] | None = None,
    track: bool | None = None,
    tracking_uri: str | None = None,
    experiment: str | None = None,
    progress: bool = False,
    **effort: Any,
) -> Page:
    """Regenerate "swarm", "identity" or single results such as "identity-table-1"; by default, all.

    `quick` takes fewer samples and repeats, and `seed` seeds them. The rest is as for `report`.
    """
    to = Destination(tracking_uri, experiment).if_wanted(track)
    display = Progress() if progress else Display()
    return reproduce_at(Place("reproduce"), parts, effort, out, to, display)


def reproduce_at(
    place: Place,
    parts: Sequence[str],
    settings: Mapping[str, Any],
    out: str | PathLike[str] | None,
    to: Destination | None,
    display: Display,
) -> Page:
    effort, known = Effort.read(settings, place), ["swarm", "identity", *PARTS]
    for part in parts:
        if part not in known:
            raise place.error(f"there is no result {part!r}; {suggest(part, known)}")
    require_new(folder := new_path("papers") if out is None else Path(out))
    sections, metrics = [], dict[str, list[float]]()
    for name in (name for name in PARTS if name.startswith(tuple(parts) or "")):
        display.tell([f"{name} ..."])
        section, series = PARTS[name](effort)
        sections.append(section)
        metrics |= {f"{name}/{key}": values for key, values in series.items()}

    def log(tracker: Tracker, page: Path) -> str:
        tracker.begin(new_id(), "papers", dict(effort) | {"parts": " ".join(parts)})
        for key, values in metrics.items():
            tracker.log_series(key, values)
        return tracker.end("finished", page.iterdir(), page)

    return publish(folder, "The papers, reproduced", sections, to, log, display.warn)
