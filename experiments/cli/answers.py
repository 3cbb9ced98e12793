"""The commands that explain, check and reproduce answers."""

import json
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from feint.experiments.cli import options
from feint.experiments.cli.options import flag, taking, text
from feint.experiments.runs.display import Progress
from feint.solver.core.places import FlagPlace

if TYPE_CHECKING:
    from feint.experiments.reports.report import Page

_PLAYER = flag("--player", "POLICY", "Concealment: a policy as for `feint evaluate`.")
_OPPONENT = flag("--opponent", "POLICY", "Concealment: likewise.")


@taking(
    flag("--stage", "T", "Only this stage."),
    flag("--state", "NAME", "Only this state, or those with agents on this node."),
    flag("--table", "NAME", "Only this table, which may be one of the folder's."),
    flag("--rows", "N", "Rows to print of each table (default 20)."),
)
def show(
    runs: Annotated[list[Path], Argument(metavar="RUN...", help="Run folders, or a sweep's.")],
    as_json: options.Json = False,
    **flags: Any,
) -> None:
    """Put a run's result and policies in words and tables; compare several runs."""
    from feint.experiments.reports.show import show_at

    overview = show_at(FlagPlace(""), runs, flags)
    options.answer(as_json, overview.summary() if as_json else {}, overview.lines())


@taking(
    flag(
        "--swarm",
        "POLICY",
        "FILE.py:NAME, a table, a run, shortest-path, never-hide, always-hide or uniform.",
    ),
    flag("--observer", "POLICY", "FILE.py:NAME, a table, a run, bayes or uniform."),
    _PLAYER,
    _OPPONENT,
    flag("--episodes", "N", "How many (default 1000)."),
    options.SEED,
)
def simulate(
    run: options.RunPath,
    out: Annotated[
        Path | None, text("--out", "FILE", "Write every step to a new .csv or .parquet file.")
    ] = None,
    as_json: options.Json = False,
    **flags: Any,
) -> None:
    """Play seeded episodes with a run's policies, or with your own or others."""
    from feint.experiments.reports.runs import solution_of
    from feint.experiments.reports.simulate import FORMATS, simulate_at
    from feint.experiments.reports.text import table_lines
    from feint.tracking.folder.atomic import require_new

    if out is not None:
        require_new(out, FORMATS)
    with redirect_stdout(sys.stderr):  # a user's function may print
        played = simulate_at(FlagPlace(""), solution_of(run), flags)
    if out is not None:
        played.save(out)
    more = f"; {out} has all" if out else "; --out FILE.csv writes all"
    fields = played.summary() | {"file": str(out.resolve()) if out else None}
    steps = table_lines(played.steps, 15, more, played.titled)
    options.answer(as_json, fields, [*played.lines, "", *steps])


@taking(_PLAYER, _OPPONENT, options.TRACKING_URI, options.EXPERIMENT, options.NO_TRACK)
def report(
    run: Annotated[Path, Argument(metavar="RUN", help="A run's or a sweep's folder.")],
    out: Annotated[Path | None, text("--out", "DIR", "A new folder (default: RUN/report).")] = None,
    as_json: options.Json = False,
    **flags: Any,
) -> None:
    """Write one HTML page of a run or a sweep, with its figures as PNG and PDF."""
    to = options.read_destination(flags)
    from feint.experiments.reports.report import report_at

    given = {role: flags[role] for role in ("player", "opponent")}
    _announce(report_at(FlagPlace(""), run, out, given, to, Progress().warn), as_json, [], {})


@taking(*options.RECALL, options.MAX_RAM)
def export(
    game: options.GameName,
    out: Annotated[
        Path | None,
        text("--out", "FILE", "A new .efg or .mps file (default: the game's name, .efg)."),
    ] = None,
    overrides: options.Overrides = None,
    as_json: options.Json = False,
    **flags: Any,
) -> None:
    """Write a game for Gambit and OpenSpiel (.efg), or its linear program (.mps)."""
    from feint.experiments.reports.export import export_with

    settings, found = options.read_settings(flags), options.read_game(game, overrides)
    with redirect_stdout(sys.stderr):
        written = export_with(found, out or Path(f"{found.name}.efg"), settings)
    size = ", ".join(f"{n:,} {what}" for what, n in written.items() if isinstance(n, int))
    value = "The first player's value" if "nodes" in written else "Its maximum"
    lines = [
        f"Wrote {written['file']}: {size}.",
        f"{value} is the value of {found.name} against an observer with {written['observer']}.",
    ]
    options.answer(as_json, written, lines)


@taking(options.SEED, options.TRACKING_URI, options.EXPERIMENT, options.NO_TRACK)
def reproduce(
    parts: Annotated[
        list[str] | None,
        Argument(
            metavar="[PART]...",
            help="swarm, identity, or one result such as identity-table-1 (default: all).",
        ),
    ] = None,
    quick: Annotated[bool, Option("--quick", help="Fewer samples and repeats.")] = False,
    out: Annotated[
        Path | None, text("--out", "DIR", "A new folder (default: in feint-runs).")
    ] = None,
    as_json: options.Json = False,
    **flags: Any,
) -> None:
    """Regenerate both papers' figures and table, beside the published numbers."""
    to = options.read_destination(flags)
    from feint.experiments.papers.reproduce import reproduce_at
    from feint.experiments.reports.text import records, table_lines

    given = {"quick": quick, "seed": flags["seed"]}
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
