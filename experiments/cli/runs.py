"""The commands that take finished runs."""

import os
import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from feint.experiments.cli import options
from feint.experiments.cli.options import taking
from feint.experiments.runs.display import Progress, say
from feint.experiments.runs.signals import Signals
from feint.solver.core.errors import InputError, VerificationError
from feint.solver.core.units import finite
from feint.tracking.mlflow.process import OFFLINE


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


@taking(*options.RUNNING, options.WORKERS, options.TRACKING_URI, options.NO_TRACK)
def resume(run: options.RunPath, as_json: options.Json = False, **flags: Any) -> None:
    """Go on from a run's last checkpoint, in the same folder and MLflow run."""
    mlflow = options.read_destination(flags)
    from feint.experiments.runs.solve import go_on

    changes, signals = options.read_settings(flags), Signals()
    options.conclude(go_on(run, changes, mlflow, Progress(), signals), signals, as_json)


@taking(*options.DESTINATION)
def log(
    runs: Annotated[list[Path], Argument(metavar="RUN...", help="Run folders.")],
    as_json: options.Json = False,
    **flags: Any,
) -> None:
    """Send finished runs to MLflow. A run that the store already has is brought up to date."""
    to = options.read_destination(flags)
    from feint.experiments.api import send

    assert to is not None  # the command has no --no-track
    ids = {str(run): send(run, to, Progress()) for run in runs}
    options.answer(as_json, ids, (f"{run}: MLflow run {found}" for run, found in ids.items()))


@taking(options.TRACKING_URI)
def ui(
    port: Annotated[int, Option(min=1, max=65535, help="The port, on 127.0.0.1.")] = 5000,
    **flags: Any,
) -> None:
    """Serve MLflow's pages for the logged runs, to this machine only."""
    from feint.tracking.mlflow.stores import follow_move, local_store, store_uri

    uri = store_uri(flags["tracking_uri"])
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
    given = "--backend-store-uri", uri, "--host", "127.0.0.1", "--port", str(port), "--workers", "1"
    environment = dict(os.environ) | OFFLINE | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    os.execve(sys.executable, [sys.executable, "-P", "-m", "mlflow", "ui", *given], environment)
