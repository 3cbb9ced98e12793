"""The arguments that several commands take, and turning their text into games and settings."""

import json
import sys
from collections.abc import Callable, Iterable, Mapping
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from feint.experiments.runs.display import say
from feint.experiments.runs.signals import Signals
from feint.solver.core.errors import InputError, suggest
from feint.solver.core.memory import Memory
from feint.solver.core.places import FlagPlace, Place
from feint.solver.files.scripts import defined_in
from feint.solver.registry import SWARM_METHODS
from feint.tracking.mlflow.process import MlflowProcess

if TYPE_CHECKING:
    from feint.experiments.runs.solution import Solution
    from feint.solver.core.game import Game
    from feint.solver.core.settings import Settings
    from feint.tracking.mlflow.tracker import Destination


Command = Callable[..., None]


def text(name: str, metavar: str, purpose: str) -> Any:
    """An option that stays text here: a schema validates it, as it does for Python callers."""
    return Option(name, metavar=metavar, help=purpose, show_default=False)


def flag(name: str, metavar: str, purpose: str) -> Parameter:
    """Such an option for `taking`. The key of `--time-limit` is `time_limit`."""
    key = name.removeprefix("--").replace("-", "_")
    return _keyword(key, Annotated[str | None, text(name, metavar, purpose)])


def _keyword(key: str, annotation: Any, default: Any = None) -> Parameter:
    return Parameter(key, Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def taking(*flags: Parameter) -> Callable[[Command], Command]:
    """Declare the options that a command only hands on, and receives in its `**flags`."""

    def declare(command: Command) -> Command:
        *own, _ = signature(command).parameters.values()
        named = [parameter.replace(kind=Parameter.KEYWORD_ONLY) for parameter in own]
        command.__signature__ = Signature([*flags, *named])  # type: ignore[attr-defined]
        return command

    return declare


GameName = Annotated[str, Argument(metavar="GAME", help="A YAML or JSON file, or example:NAME.")]
RunPath = Annotated[Path, Argument(metavar="RUN", help="A run folder.")]
Overrides = Annotated[
    list[str] | None, text("--set", "KEY=VALUE", "Replace a key of the file or example.")
]
Json = Annotated[bool, Option("--json", help="Print one JSON object on stdout.")]

RECALL = (
    flag("--window", "K|full", "Limit the observer to its last K observations."),
    flag("--memory", "FILE.py:NAME", "Limit the observer to your own feint.Memory."),
)
METHOD = flag("--method", "NAME", f"{', '.join(SWARM_METHODS)} (default: the first).")
BEST_RESPONSE = flag("--best-response", "dp|lp", "How fictitious play finds the swarm's.")
SEED = flag("--seed", "N", "The seed of all sampling (default 0).")
WORKERS = flag("--workers", "N", "Ray actors; 0 solves in this process.")
MAX_RAM = flag("--max-ram", "SIZE", "Refuse a game that needs more, such as 8GB.")
DEVICE = flag("--device", "auto|cpu|cuda", "cuda runs regret or fictitious play on a GPU.")
RUNNING = (
    flag("--gap", "G", "Stop at this relative gap (default 1e-4)."),
    flag("--time-limit", "S", "Stop after 90, 15m, 72h or none (default 300)."),
    flag("--max-iterations", "N", "Stop after N iterations."),
    flag("--checkpoint-every", "S", "Default: 10 s, or rarer if they cost over 4%."),
    MAX_RAM,
    flag("--threads", "N", "Threads in each process."),
    DEVICE,
    flag("--address", "HOST:PORT|auto", "Use this Ray cluster, from one of its nodes."),
)
TRACKING_URI = flag("--tracking-uri", "URI", "The MLflow store (default: feint-runs/mlflow.db).")
EXPERIMENT = flag("--experiment", "NAME", "The MLflow experiment.")
DESTINATION = (
    TRACKING_URI,
    EXPERIMENT,
    flag("--name", "NAME", "The MLflow run's name."),
    _keyword("tags", Annotated[list[str] | None, text("--tag", "KEY=VALUE", "An MLflow tag.")]),
)
NO_TRACK = _keyword(
    "no_track", Annotated[bool, Option("--no-track", help="Do not log to MLflow.")], False
)


def pairs(flag: str, items: list[str] | None) -> dict[str, str]:
    found: dict[str, str] = {}
    for item in items or ():
        key, equals, value = item.partition("=")
        if not (equals and key.strip()):
            raise InputError(f"{flag}: {item!r} is not valid; write KEY=VALUE")
        if found.setdefault(key.strip(), value) != value:
            raise InputError(f"{flag}: {key!r} is given twice; keep one")
    return found


def read_game(name: str, overrides: list[str] | None) -> "Game":
    """The game that GAME and `--set` name. Each value is read as YAML."""
    from feint.experiments.examples.catalogue import named_game
    from feint.solver.files.documents import parse_yaml

    values = {
        key: parse_yaml(value, Place(f"--set {key}"))[0]
        for key, value in pairs("--set", overrides).items()
    }
    return named_game(name, values)


def read_settings(flags: Mapping[str, Any]) -> "Settings":
    """The settings among a command's flags."""
    from feint.solver.core.settings import Settings

    given = {key: flags.get(key) for key in Settings.model_fields}
    if given["memory"] is not None:
        given["memory"] = read_memory(given["memory"])
    return Settings.read(given, FlagPlace(""))


def read_destination(flags: Mapping[str, Any]) -> "Destination | None":
    """Where a command logs. Call it first: MLflow then starts while the rest is imported."""
    tags = pairs("--tag", flags.get("tags"))
    if flags.get("no_track"):
        return None
    MlflowProcess.start_early()
    from feint.tracking.mlflow.tracker import Destination

    uri, experiment, name = map(flags.get, ("tracking_uri", "experiment", "name"))
    return Destination(uri, experiment, name, tags)


def read_memory(reference: str) -> Memory:
    """Run the user's Python file, and take the Memory that it defines under a name."""
    file, colon, name = reference.rpartition(":")
    if not colon:
        raise InputError(f"--memory: {reference!r} is not valid; write FILE.py:NAME")
    defined = defined_in(file, Place("--memory"))
    memories = {key: value for key, value in defined.items() if isinstance(value, Memory)}
    if name not in memories:
        remedy = suggest(name, memories) if memories else f"add `{name} = feint.Memory(...)`"
        raise InputError(f"--memory: {file} defines no feint.Memory called {name!r}; {remedy}")
    return memories[name]


def answer(
    as_json: bool, fields: Mapping[str, Any], lines: Iterable[str], signal: int | None = None
) -> None:
    """Print a result on stdout, and exit as the signal that stopped its command asks."""
    if as_json:
        print(json.dumps(fields, allow_nan=False))
    else:
        say(lines, sys.stdout)
    if signal:
        raise Exit(128 + signal)


def conclude(solution: "Solution", signals: Signals, as_json: bool) -> None:
    """Print a run's result, and where it is kept."""
    lines = [*solution.explain(), f"Run folder: {solution.run}"]
    if solution.mlflow_run_id:
        lines.append(f"MLflow run: {solution.mlflow_run_id} (see it with `feint ui`)")
    answer(as_json, solution.summary(), lines, signals.received)
