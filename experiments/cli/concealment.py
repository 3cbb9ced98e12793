"""The commands that study policies of concealment games."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from feint.experiments.cli import options
from feint.experiments.cli.options import flag, taking, text
from feint.experiments.runs.display import say
from feint.solver.core.errors import InputError
from feint.solver.core.places import FlagPlace

if TYPE_CHECKING:
    from feint.experiments.studies.policies import PolicyReader
    from feint.experiments.studies.report import Report

_FORMS = "a table, a run folder, uniform, equilibrium or prefer:ACTION[=P]"
Source = Annotated[
    str, Argument(metavar="GAME|RUN", help="A game file, example:NAME or a run folder.")
]
_LOG = (
    flag("--log", "FILE", "A table of run, step, state, player, opponent."),
    flag("--columns", "KEY=NAME,...", "The log's own names, as in run=session,step=time."),
    flag("--time-format", "FORMAT", "Of its timestamps, such as '%d/%m/%Y %H:%M'."),
    flag("--abandoned", "ACTION", "The player's action where a logged run just stops."),
)
DropImpossible = Annotated[
    bool, Option("--drop-impossible", help="Leave out the log's runs with an impossible step.")
]
Out = Annotated[Path | None, text("--out", "DIR", "Store the figures and tables in a new folder.")]


def evaluate(
    game: Source,
    player: Annotated[
        list[str] | None, text("--player", "POLICY", f"average, {_FORMS}. May be repeated.")
    ] = None,
    opponent: Annotated[
        list[str] | None, text("--opponent", "POLICY", f"As for the player: {_FORMS}.")
    ] = None,
    overrides: options.Overrides = None,
    out: Out = None,
    as_json: options.Json = False,
) -> None:
    """Play policies of a concealment game against each other and their best responses."""
    from feint.experiments.studies.evaluate import evaluate_at

    read = _open("evaluate", game, overrides, out)
    _show(evaluate_at(FlagPlace(""), read, player, opponent), out, as_json)


@taking(
    *_LOG,
    flag("--opponent", "POLICY", f"The true opponent: {_FORMS}."),
    flag("--runs", "N", "Runs to sample (default 10000)."),
    flag(
        "--samples", "M,...", "Samples that make a state known (default 100); several give a curve."
    ),
    flag("--epsilon", "E", "ε, in nats (default 0.1)."),
    flag("--lose", "P", "λ, the chance of losing allowed (default 0.1)."),
    flag("--delta", "P", "δ, the chance that learning fails (default 0.05)."),
    flag("--steps", "L", "The contraction's steps."),
    flag("--beta", "B", "β (default: the least that passes)."),
    options.SEED,
)
def learn(
    game: Source,
    drop_impossible: DropImpossible = False,
    overrides: options.Overrides = None,
    out: Annotated[
        Path | None, text("--out", "DIR", "The folder (default: in feint-runs).")
    ] = None,
    as_json: options.Json = False,
    **flags: Any,
) -> None:
    """Learn a hostile policy from average players' runs, recorded or sampled."""
    from feint.experiments.studies.learn import learn_at
    from feint.tracking.folder.claims import new_path

    read = _open("learn", game, overrides, out)
    report = learn_at(FlagPlace(""), read, flags | {"drop_impossible": drop_impossible})
    _show(report, out or new_path(f"{read.game.name}-learned"), as_json)


@taking(
    flag("--opponent", "POLICY", "The defender (default equilibrium)."),
    flag("--runs", "N,...", "Runs seen together (default 1)."),
    flag("--false-positive-rate", "P", "For the threshold (default 0.05)."),
    flag("--detection-rate", "P", "For the runs needed (default 0.95)."),
    *_LOG,
    flag("--samples", "N", "Runs to sample (default: up to 2 million)."),
    options.SEED,
)
def detect(
    run: Source,
    player: Annotated[
        list[str] | None,
        text(
            "--player", "POLICY", f"The attacker (default equilibrium): {_FORMS}. May be repeated."
        ),
    ] = None,
    drop_impossible: DropImpossible = False,
    overrides: options.Overrides = None,
    out: Out = None,
    as_json: options.Json = False,
    **flags: Any,
) -> None:
    """Work out the test that tells an attacker from average players, and score a log."""
    from feint.experiments.studies.detect import detect_at

    read = _open("detect", run, overrides, out)
    flags |= {"player": player, "drop_impossible": drop_impossible}
    _show(detect_at(FlagPlace(""), read, flags), out, as_json)


def _open(study: str, source: str, overrides: list[str] | None, out: Path | None) -> "PolicyReader":
    from feint.experiments.studies.policies import PolicyReader
    from feint.tracking.folder.atomic import require_new

    if out is not None:
        require_new(out)
    if not Path(source).is_dir():
        return PolicyReader(options.read_game(source, overrides), study)
    if overrides:
        raise InputError("--set: a run's game cannot be changed; give the game's file instead")
    return PolicyReader(source, study)


def _show(report: "Report", out: Path | None, as_json: bool) -> None:
    from feint.solver.concealment.game.explain import describe

    report = report if out is None else report.save(out)
    say(describe(report.game), sys.stderr)
    stored = [] if out is None else [f"Folder: {out}", *(f"Figure: {p}" for p in out.glob("*.png"))]
    options.answer(as_json, report.summary(), report.lines + stored)
