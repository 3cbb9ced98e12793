"""The commands that take finished runs."""

import os
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

from feint.experiments.cli import options
from feint.experiments.runs.display import Progress, say
from feint.experiments.runs.signals import Signals
from feint.solver.core.errors import InputError, VerificationError
from feint.solver.core.units import finite
from feint.tracking.mlflow.process import OFFLINE, MlflowProcess


def verify(run: options.RunPath, as_json: options.Json = False) -> None:
    """Recompute both bounds from a run's stored game and policies alone."""
    from feint.experiments.runs.kinds import open_run
    from feint.solver.families import family

    try:
        solution = open_run(run)
        bounds = solution.verify()
    except VerificationError as error:
        raise VerificationError(f"{run} does not verify: {error}") from None
    fields = {key: finite(value) for key, value in bounds._asdict().items()}
    about = {key: value for key, value in solution.summary().items() if key == "observer"}
    lines = ["Verified: the value is in [{}, {}].".format(*bounds.text())]
    lines += family(solution.game).meaning(solution.game, solution.summary(), bounds)
    options.answer(as_json, fields | about, lines)


def resume(
    context: Context,
    run: options.RunPath,
    gap: options.Gap = None,
    time_limit: options.TimeLimit = None,
    max_iterations: options.MaxIterations = None,
    workers: options.Workers = None,
    address: options.Address = None,
    threads: options.Threads = None,
    max_ram: options.MaxRam = None,
    checkpoint_every: options.CheckpointEvery = None,
    as_json: options.Json = False,
    tracking_uri: options.TrackingUri = None,
    no_track: options.NoTrack = False,
) -> None:
    """Go on from a run's last checkpoint, in the same folder and MLflow run."""
    mlflow = options.read_destination(context.params)
    from feint.experiments.runs.solve import go_on

    changes, signals = options.read_settings(context.params), Signals()
    options.conclude(go_on(run, changes, mlflow, Progress(), signals), signals, as_json)


def log(
    runs: Annotated[list[Path], Argument(metavar="RUN...", help="Run folders.")],
    tracking_uri: options.TrackingUri = None,
    experiment: options.Experiment = None,
    name: options.RunName = None,
    tags: options.Tags = None,
    as_json: options.Json = False,
) -> None:
    """Send finished runs to MLflow. A run that the store already has is brought up to date."""
    MlflowProcess.start_early()
    from feint.experiments.api import send
    from feint.tracking.mlflow.tracker import Destination

    to = Destination(tracking_uri, experiment, name, options.pairs("--tag", tags))
    ids = {str(run): send(run, to, Progress()) for run in runs}
    options.answer(as_json, ids, (f"{run}: MLflow run {found}" for run, found in ids.items()))


def ui(
    tracking_uri: options.TrackingUri = None,
    port: Annotated[int, Option(min=1, max=65535, help="The port, on 127.0.0.1.")] = 5000,
) -> None:
    """Serve MLflow's pages for the logged runs, to this machine only."""
    from feint.tracking.mlflow.stores import follow_move, local_store, store_uri

    uri = store_uri(tracking_uri)
    if uri.startswith(("http://", "https://")):
        raise InputError("the runs are on an MLflow server; open its address in a browser")
    if (file := local_store(uri)) and not file.exists():
        raise InputError(
            f"there is no MLflow store at {file}; run `feint solve` in this folder first, or give "
            "--tracking-uri"
        )
    if file:
        follow_move(file)
    say([f"Open http://127.0.0.1:{port} (Ctrl-C stops the server)"], sys.stderr)
    flags = "--backend-store-uri", uri, "--host", "127.0.0.1", "--port", str(port), "--workers", "1"
    environment = dict(os.environ) | OFFLINE | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    os.execve(sys.executable, [sys.executable, "-P", "-m", "mlflow", "ui", *flags], environment)
