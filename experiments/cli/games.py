"""The commands that take a game."""

import sys
from contextlib import redirect_stdout

import typer

from feint.experiments.cli import options
from feint.experiments.display import Progress
from feint.experiments.signals import Signals


def solve(
    context: typer.Context,
    game: options.GameName,
    window: options.Window = None,
    memory: options.MemoryName = None,
    method: options.Method = None,
    best_response: options.BestResponse = None,
    gap: options.Gap = None,
    time_limit: options.TimeLimit = None,
    max_iterations: options.MaxIterations = None,
    overrides: options.Overrides = None,
    workers: options.Workers = None,
    threads: options.Threads = None,
    max_ram: options.MaxRam = None,
    seed: options.Seed = None,
    out: options.Out = None,
    as_json: options.Json = False,
    tracking_uri: options.TrackingUri = None,
    experiment: options.Experiment = None,
    name: options.RunName = None,
    tags: options.Tags = None,
    no_track: options.NoTrack = False,
) -> None:
    """Solve a game, store the run and log it to MLflow."""
    from feint.experiments.run import Output, execute
    from feint.tracking.tracker import Destination

    settings, signals = options.read_settings(context.params), Signals()
    mlflow = Destination(tracking_uri, experiment, name, options.pairs("--tag", tags))
    output = Output(store=True, out=out, mlflow=None if no_track else mlflow)
    with redirect_stdout(sys.stderr):  # stdout is for the result, whatever a user's memory prints
        solution = execute(
            options.read_game(game, overrides), settings, output, Progress(), signals
        )
    lines = [*solution.explain(), f"Run folder: {solution.run}"]
    if solution.mlflow_run_id:
        lines.append(f"MLflow run: {solution.mlflow_run_id} (see it with `feint ui`)")
    options.answer(as_json, solution.summary(), lines)
    if signals.received:
        raise typer.Exit(128 + signals.received)


def size(
    context: typer.Context,
    game: options.GameName,
    window: options.Window = None,
    memory: options.MemoryName = None,
    method: options.Method = None,
    overrides: options.Overrides = None,
    max_ram: options.MaxRam = None,
    as_json: options.Json = False,
) -> None:
    """Count a game's states, moves and decisions, and the RAM to solve it."""
    from feint.solver.families import family

    settings, found = options.read_settings(context.params), options.read_game(game, overrides)
    with redirect_stdout(sys.stderr):
        measure = family(found).measure(found, settings)
    options.answer(as_json, measure.figures, measure.lines)


def examples(as_json: options.Json = False) -> None:
    """List the built-in games and their parameters."""
    from feint.experiments.examples import EXAMPLES, defaults

    lines = []
    for name, build in EXAMPLES.items():
        parameters = " ".join(f"{key}={value}" for key, value in defaults(name).items())
        lines += [f"example:{name}  {parameters}", f"    {build.__doc__}"]
    lines.append("Change a parameter with --set, as in: feint solve example:mesh --set horizon=3")
    options.answer(as_json, {name: defaults(name) for name in EXAMPLES}, lines)
