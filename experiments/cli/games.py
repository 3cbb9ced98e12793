"""The commands that take a game."""

import sys
import time
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from feint.experiments.cli import options
from feint.experiments.cli.options import flag, taking, text
from feint.experiments.runs.display import Progress
from feint.experiments.runs.signals import Signals
from feint.solver.core.budget import Budget
from feint.solver.core.errors import InputError
from feint.solver.core.places import Place

if TYPE_CHECKING:
    from feint.experiments.sweeps.options import Option


@taking(
    *options.RECALL,
    options.METHOD,
    options.BEST_RESPONSE,
    options.SEED,
    *options.RUNNING,
    options.WORKERS,
    *options.DESTINATION,
    options.NO_TRACK,
)
def solve(
    game: options.GameName,
    overrides: options.Overrides = None,
    out: Annotated[
        Path | None, text("--out", "DIR", "The run folder (default: new, in feint-runs).")
    ] = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="With --out: go on if that run has begun.")
    ] = False,
    as_json: options.Json = False,
    **flags: Any,
) -> None:
    """Solve a game, store the run and log it to MLflow."""
    began, mlflow = time.perf_counter(), options.read_destination(flags)
    from feint.experiments.runs.solve import Output, execute

    settings, signals = options.read_settings(flags), Signals()
    output = Output(store=True, out=out, resume=resume, mlflow=mlflow)
    # stdout is for the result, whatever a user's memory prints.
    with redirect_stdout(sys.stderr), Budget(settings.seconds, settings.ram, began).in_force():
        found = options.read_game(game, overrides)
        solution = execute(found, settings, output, Progress(), signals)
    options.conclude(solution, signals, as_json)


@taking(
    flag("--window", "K,K,...", "Windows; may include full."),
    flag("--memory", "FILE.py:NAME,...", "Your memories."),
    flag("--method", "NAME,...", "Methods."),
    flag("--seed", "N,N,...", "Seeds."),
    options.BEST_RESPONSE,
    *options.RUNNING,
    flag("--workers", "N", "Trials at once; 0: no Ray."),
    *options.DESTINATION,
    options.NO_TRACK,
)
def sweep(
    game: options.GameName,
    overrides: Annotated[list[str] | None, text("--set", "KEY=V,V,...", "Values of a key.")] = None,
    names: Annotated[
        list[str] | None, text("--names", "KEY=NAME,NAME,...", "Short names for its values.")
    ] = None,
    out: Annotated[Path | None, text("--out", "DIR", "The sweep's folder.")] = None,
    as_json: options.Json = False,
    **flags: Any,
) -> None:
    """Solve a grid of settings in parallel. The same command again finishes what is left."""
    mlflow = options.read_destination(flags)
    from feint.experiments.sweeps.grid import Grid
    from feint.experiments.sweeps.sweep import run_sweep

    windows, memories, methods, seeds = (
        [item.strip() for item in axis.split(",")] if axis else []
        for axis in map(flags.pop, ("window", "memory", "method", "seed"))
    )
    values = _varied(options.pairs("--set", overrides), options.pairs("--names", names))
    common = options.read_settings(flags)
    grid = Grid(game, values, windows, [options.read_memory(m) for m in memories], methods, seeds)
    signals = Signals()
    with redirect_stdout(sys.stderr):
        done = run_sweep(grid, common, out, mlflow, Progress(), signals)
    options.answer(as_json, done.summary(), done.explain(), signals.received)


def _varied(values: dict[str, str], names: dict[str, str]) -> dict[str, list["Option"]]:
    """Each key's values from `--set`, under their names from `--names`."""
    from feint.experiments.sweeps.options import read_options
    from feint.solver.files.documents import parse_yaml

    for key in names.keys() - values.keys():
        raise InputError(f"--names {key}: no --set has that key; add --set {key}=V,V,...")
    varied = {}
    for key, listed in values.items():
        given = parse_yaml(f"[{listed}]", place := Place(f"--set {key}"))[0]
        if key in names:
            called, place = names[key].split(","), Place(f"--names {key}")
            if not len(set(called)) == len(called) == len(given):
                raise place.error(
                    f"{names[key]!r} does not name its {len(given)} values; give each its own name"
                )
            given = dict(zip(called, given, strict=True))
        varied[key] = read_options(given, place)
    return varied


@taking(*options.RECALL, options.METHOD, options.WORKERS, options.MAX_RAM, options.DEVICE)
def size(
    game: options.GameName,
    overrides: options.Overrides = None,
    as_json: options.Json = False,
    **flags: Any,
) -> None:
    """Count a game's states, moves and decisions, and the RAM to solve it."""
    from feint.solver.families import make_method

    settings, found = options.read_settings(flags), options.read_game(game, overrides)
    with redirect_stdout(sys.stderr):
        measure = make_method(found, settings).size
    options.answer(as_json, measure.figures, measure.lines)


def examples(as_json: options.Json = False) -> None:
    """List the built-in games and their parameters."""
    from feint.experiments.examples.catalogue import EXAMPLES, defaults

    lines = []
    for name, build in EXAMPLES.items():
        parameters = " ".join(f"{key}={value}" for key, value in defaults(name).items())
        lines += [f"example:{name}  {parameters}", f"    {build.__doc__}"]
    lines.append("Change a parameter with --set, as in: feint solve example:mesh --set horizon=3")
    options.answer(as_json, {name: defaults(name) for name in EXAMPLES}, lines)
