"""The command that places sensors."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated, Any

from feint.experiments.cli import options
from feint.experiments.cli.options import flag, taking, text
from feint.experiments.runs.display import Progress
from feint.experiments.runs.signals import Signals
from feint.solver.core.places import FlagPlace


@taking(
    flag("--candidates", "FILE", "A table or a YAML list of sensors to choose from."),
    flag("--each", "link|edge|street", "With no candidates: what one sensor watches (link)."),
    flag("--tries", "N", "Sets to solve after the greedy one (default 40, or 500 if exact)."),
    options.METHOD,
    options.SEED,
    flag("--gap", "G", "Values this close count as equal (default 1e-4)."),
    flag("--time-limit", "S", "For the whole search: 90, 15m, 72h or none (default 300)."),
    flag("--max-iterations", "N", "For each solve (default: 1 for flow, else no limit)."),
    options.MAX_RAM,
    flag("--workers", "N", "Solves at once; 0: no Ray (default: Ray once it pays)."),
    flag("--address", "HOST:PORT|auto", "Use this Ray cluster, from one of its nodes."),
    *options.DESTINATION,
    options.NO_TRACK,
)
def place(
    game: options.GameName,
    budget: Annotated[str, text("--budget", "K", "How many sensors to add.")],
    overrides: options.Overrides = None,
    out: Annotated[
        Path | None, text("--out", "DIR", "The plan's folder (default: new, in feint-runs).")
    ] = None,
    as_json: options.Json = False,
    **flags: Any,
) -> None:
    """Choose where a swarm's observer should put more sensors."""
    mlflow = options.read_destination(flags)
    from feint.experiments.runs.solve import Output
    from feint.experiments.sensors.place import Request, choose

    here, signals = FlagPlace(""), Signals()
    asked = {key: flags[key] for key in ("candidates", "each", "tries")} | {"budget": budget}
    request, settings = Request.read(asked, here), options.read_settings(flags)
    output = Output(store=True, out=out, mlflow=mlflow)
    with redirect_stdout(sys.stderr):
        found = options.read_game(game, overrides)
        plan = choose(found, request, settings, here, output, Progress(), signals)
    options.answer(as_json, plan.summary(), plan.explain(), signals.received)
