"""The commands that take finished runs."""

import math
import os
import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from feint.experiments.cli import options
from feint.experiments.display import say
from feint.solver.errors import InputError, VerificationError


def verify(run: options.RunPath, as_json: options.Json = False) -> None:
    """Recompute both bounds from a run's stored game and policies alone."""
    from feint.experiments.kinds import open_run

    try:
        solution = open_run(run)
        bounds = solution.verify()
    except VerificationError as error:
        raise VerificationError(f"{run} does not verify: {error}") from None
    fields = {
        key: value if math.isfinite(value) else None for key, value in bounds._asdict().items()
    }
    lines = ["Verified: the value is in [{}, {}].".format(*bounds.text())]
    about = {key: value for key, value in solution.answer.facts().items() if key == "observer"}
    options.answer(as_json, fields | about, lines + solution.answer.meaning(bounds))


def ui(
    tracking_uri: options.TrackingUri = None,
    port: Annotated[int, Option(min=1, max=65535, help="The port, on 127.0.0.1.")] = 5000,
) -> None:
    """Serve MLflow's pages for the logged runs, to this machine only."""
    from feint.tracking.tracker import OFFLINE, store_uri

    uri = store_uri(tracking_uri)
    if uri.startswith(("http://", "https://")):
        raise InputError("the runs are on an MLflow server; open its address in a browser")
    if uri.startswith("sqlite:///") and not Path(file := uri.removeprefix("sqlite:///")).exists():
        raise InputError(
            f"there is no MLflow store at {file}; run `feint solve` in this folder first, or give "
            "--tracking-uri"
        )
    say([f"Open http://127.0.0.1:{port} (Ctrl-C stops the server)"], sys.stderr)
    flags = [
        "--backend-store-uri",
        uri,
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
        "--workers",
        "1",
    ]
    environment = dict(os.environ) | OFFLINE | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    os.execve(sys.executable, [sys.executable, "-P", "-m", "mlflow", "ui", *flags], environment)
