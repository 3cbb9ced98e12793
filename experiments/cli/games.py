"""The commands that take a game."""

import sys
import time
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

import typer

from feint.experiments.cli import options
from feint.experiments.runs.display import Progress
from feint.experiments.runs.signals import Signals
from feint.solver.core.budget import Budget
from feint.solver.core.places import Place


def solve(
    context: typer.Context,
    game: options.GameName,
    window: options.Window = None,
    memory: options.MemoryName = None,
    method: options.MethodName = None,
    best_response: options.BestResponse = None,
    gap: options.Gap = None,
    time_limit: options.TimeLimit = None,
    max_iterations: options.MaxIterations = None,
    overrides: options.Overrides = None,
    workers: options.Workers = None,
    address: options.Address = None,
    threads: options.Threads = None,
    max_ram: options.MaxRam = None,
    seed: options.Seed = None,
    out: options.Out = None,
    resume: options.Resume = False,
    checkpoint_every: options.CheckpointEvery = None,
    as_json: options.Json = False,
    tracking_uri: options.TrackingUri = None,
    experiment: options.Experiment = None,
    name: options.RunName = None,
    tags: options.Tags = None,
    no_track: options.NoTrack = False,
) -> None:
    """Solve a game, store the run and log it to MLflow."""
    began, mlflow = time.perf_counter(), options.read_destination(context.params)
    from feint.experiments.runs.solve import Output, execute

    settings, signals = options.read_settings(context.params), Signals()
    output = Output(store=True, out=out, resume=resume, mlflow=mlflow)
    # stdout is for the result, whatever a user's memory prints.
    with redirect_stdout(sys.stderr), Budget(settings.seconds, settings.ram, began).in_force():
        solution = execute(
            options.read_game(game, overrides), settings, output, Progress(), signals
        )
    options.conclude(solution, signals, as_json)


def sweep(
    context: typer.Context,
    game: options.GameName,
    window: Annotated[
        str | None, options.text("--window", "K,K,...", "Windows; may include full.")
    ] = None,
    memory: Annotated[
        str | None, options.text("--memory", "FILE.py:NAME,...", "Your memories.")
    ] = None,
    method: Annotated[str | None, options.text("--method", "NAME,...", "Methods.")] = None,
    seed: Annotated[str | None, options.text("--seed", "N,N,...", "Seeds.")] = None,
    overrides: Annotated[
        list[str] | None, options.text("--set", "KEY=V,V,...", "Values of a key.")
    ] = None,
    best_response: options.BestResponse = None,
    gap: options.Gap = None,
    time_limit: options.TimeLimit = None,
    max_iterations: options.MaxIterations = None,
    workers: Annotated[
        str | None, options.text("--workers", "N", "Trials at once; 0: no Ray.")
    ] = None,
    address: options.Address = None,
    threads: options.Threads = None,
    max_ram: options.MaxRam = None,
    out: Annotated[Path | None, options.text("--out", "DIR", "The sweep's folder.")] = None,
    checkpoint_every: options.CheckpointEvery = None,
    as_json: options.Json = False,
    tracking_uri: options.TrackingUri = None,
    experiment: options.Experiment = None,
    name: options.RunName = None,
    tags: options.Tags = None,
    no_track: options.NoTrack = False,
) -> None:
    """Solve a grid of settings in parallel. The same command again finishes what is left."""
    mlflow = options.read_destination(context.params)
    from feint.experiments.sweeps.grid import Grid
    from feint.experiments.sweeps.sweep import run_sweep
    from feint.solver.files.documents import parse_yaml

    windows, memories, methods, seeds = (
        [item.strip() for item in text.split(",")] if text else []
        for text in (window, memory, method, seed)
    )
    values = {
        key: parse_yaml(f"[{text}]", Place(f"--set {key}"))[0]
        for key, text in options.pairs("--set", overrides).items()
    }
    common = options.read_settings(
        context.params | dict.fromkeys(["window", "memory", "method", "seed"])
    )
    grid = Grid(game, values, windows, [options.read_memory(m) for m in memories], methods, seeds)
    signals = Signals()
    with redirect_stdout(sys.stderr):
        done = run_sweep(grid, common, out, mlflow, Progress(), signals)
    options.answer(as_json, done.summary(), done.explain())
    if signals.received:
        raise typer.Exit(128 + signals.received)


def size(
    context: typer.Context,
    game: options.GameName,
    window: options.Window = None,
    memory: options.MemoryName = None,
    method: options.MethodName = None,
    overrides: options.Overrides = None,
    max_ram: options.MaxRam = None,
    as_json: options.Json = False,
) -> None:
    """Count a game's states, moves and decisions, and the RAM to solve it."""
    from feint.solver.families import make_method

    settings, found = options.read_settings(context.params), options.read_game(game, overrides)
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
