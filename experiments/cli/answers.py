"""The commands that explain, check and reproduce answers."""

import json
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from feint.experiments.cli import options
from feint.experiments.cli.options import text
from feint.experiments.runs.display import Progress
from feint.solver.core.places import FlagPlace

if TYPE_CHECKING:
    from feint.experiments.reports.report import Page

Rows = Annotated[str | None, text("--rows", "N", "Rows to print of each table (default 20).")]
Player = Annotated[
    str | None, text("--player", "POLICY", "Concealment: a policy as for `feint evaluate`.")
]
Opponent = Annotated[str | None, text("--opponent", "POLICY", "Concealment: likewise.")]


def show(
    runs: Annotated[list[Path], Argument(metavar="RUN...", help="Run folders, or a sweep's.")],
    stage: Annotated[str | None, text("--stage", "T", "Only this stage.")] = None,
    state: Annotated[
        str | None, text("--state", "NAME", "Only this state, or those with agents on this node.")
    ] = None,
    table: Annotated[
        str | None, text("--table", "NAME", "Only this table, which may be one of the folder's.")
    ] = None,
    rows: Rows = None,
    as_json: options.Json = False,
) -> None:
    """Put a run's result and policies in words and tables; compare several runs."""
    from feint.experiments.reports.show import show_at

    view = {"stage": stage, "state": state, "table": table, "rows": rows}
    overview = show_at(FlagPlace(""), runs, view)
    options.answer(as_json, overview.summary() if as_json else {}, overview.lines())


def simulate(
    context: typer.Context,
    run: options.RunPath,
    swarm: Annotated[
        str | None, text("--swarm", "POLICY", "Another run, never-hide, always-hide or uniform.")
    ] = None,
    observer: Annotated[
        str | None, text("--observer", "POLICY", "Another run, bayes or uniform.")
    ] = None,
    player: Player = None,
    opponent: Opponent = None,
    episodes: Annotated[str | None, text("--episodes", "N", "How many (default 1000).")] = None,
    seed: options.Seed = None,
    out: Annotated[
        Path | None, text("--out", "FILE", "Write every step to a new .csv or .parquet file.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Play seeded episodes with a run's policies, or against others."""
    from feint.experiments.reports.runs import solution_of
    from feint.experiments.reports.simulate import FORMATS, Match, simulate_at
    from feint.experiments.reports.text import table_lines
    from feint.tracking.folder.atomic import require_new

    if out is not None:
        require_new(out, FORMATS)
    given = {key: context.params[key] for key in Match.model_fields}
    played = simulate_at(FlagPlace(""), solution_of(run), given)
    if out is not None:
        played.save(out)
    more = f"; {out} has all" if out else "; --out FILE.csv writes all"
    fields = played.summary() | {"file": str(out.resolve()) if out else None}
    options.answer(as_json, fields, [*table_lines(played.steps, 15, more), "", *played.lines])


def report(
    context: typer.Context,
    run: Annotated[Path, Argument(metavar="RUN", help="A run's or a sweep's folder.")],
    player: Player = None,
    opponent: Opponent = None,
    out: Annotated[Path | None, text("--out", "DIR", "A new folder (default: RUN/report).")] = None,
    as_json: options.Json = False,
    tracking_uri: options.TrackingUri = None,
    experiment: options.Experiment = None,
    no_track: options.NoTrack = False,
) -> None:
    """Write one HTML page of a run or a sweep, with its figures as PNG and PDF."""
    to = options.read_destination(context.params)
    from feint.experiments.reports.report import report_at

    given = {"player": player, "opponent": opponent}
    _announce(report_at(FlagPlace(""), run, out, given, to, Progress().warn), as_json, [], {})


def export(
    context: typer.Context,
    game: options.GameName,
    out: Annotated[
        Path | None,
        text("--out", "FILE", "A new .efg or .mps file (default: the game's name, .efg)."),
    ] = None,
    window: options.Window = None,
    memory: options.MemoryName = None,
    overrides: options.Overrides = None,
    max_ram: options.MaxRam = None,
    as_json: options.Json = False,
) -> None:
    """Write a game for Gambit and OpenSpiel (.efg), or its linear program (.mps)."""
    from feint.experiments.reports.export import export_with

    settings, found = options.read_settings(context.params), options.read_game(game, overrides)
    with redirect_stdout(sys.stderr):
        written = export_with(found, out or Path(f"{found.name}.efg"), settings)
    size = ", ".join(f"{n:,} {what}" for what, n in written.items() if isinstance(n, int))
    value = "The first player's value" if "nodes" in written else "Its maximum"
    lines = [
        f"Wrote {written['file']}: {size}.",
        f"{value} is the value of {found.name} against an observer with {written['observer']}.",
    ]
    options.answer(as_json, written, lines)


def reproduce(
    context: typer.Context,
    parts: Annotated[
        list[str] | None,
        Argument(
            metavar="[PART]...",
            help="swarm, identity, or one result such as identity-table-1 (default: all).",
        ),
    ] = None,
    quick: Annotated[bool, Option("--quick", help="Fewer samples and repeats.")] = False,
    seed: options.Seed = None,
    out: Annotated[
        Path | None, text("--out", "DIR", "A new folder (default: in feint-runs).")
    ] = None,
    as_json: options.Json = False,
    tracking_uri: options.TrackingUri = None,
    experiment: options.Experiment = None,
    no_track: options.NoTrack = False,
) -> None:
    """Regenerate both papers' figures and table, beside the published numbers."""
    to = options.read_destination(context.params)
    from feint.experiments.papers.reproduce import reproduce_at
    from feint.experiments.reports.text import records, table_lines

    given = {"quick": quick, "seed": seed}
    page = reproduce_at(FlagPlace(""), parts or [], given, out, to, Progress())
    lines, results = [], {}
    for part in page.sections:
        lines += [part.title, *table_lines(part.table, part.rows), *part.words, ""]
        results[part.name] = {"findings": part.words, "rows": records(part.table)}
    _announce(page, as_json, lines, {"results": results})


def schema() -> None:
    """Print the JSON Schema of game files, for an editor's completion."""
    from feint.solver.json_schema import json_schema

    print(json.dumps(json_schema(), indent=1))


def _announce(page: "Page", as_json: bool, lines: list[str], fields: dict[str, object]) -> None:
    lines = [*lines, f"Page: {page.path}", f"Beside it, as PNG and PDF: {', '.join(page.figures)}"]
    if page.mlflow_run_id:
        lines.append(f"MLflow run: {page.mlflow_run_id} (see it with `feint ui`)")
    options.answer(as_json, page.summary() | fields, lines)
