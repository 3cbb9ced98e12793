"""The ways into a run: starting one, going on with one, and preparing one for later."""

import time
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

from feint.experiments.runs.display import Display
from feint.experiments.runs.invocation import Invocation
from feint.experiments.runs.signals import Signals
from feint.experiments.runs.solution import Solution
from feint.solver.core.errors import InputError
from feint.solver.core.game import Game
from feint.solver.core.places import Place
from feint.solver.core.settings import Settings
from feint.solver.observer.sequence_form.tabulated import Tabulated
from feint.solver.observer.tables import MEMORY
from feint.tracking.folder.claims import MANIFEST, holds, require_unused
from feint.tracking.folder.run import RunFolder
from feint.tracking.mlflow.tracker import Destination


@dataclass(frozen=True)
class Output:
    """What a run leaves behind. With `store` and no `out`, it gets a new folder in feint-runs."""

    store: bool = False
    out: Path | None = None
    resume: bool = False  # whether a run that has begun in `out` is to be continued
    mlflow: Destination | None = None


def execute(
    game: Game, settings: Settings, output: Output, display: Display, signals: Signals
) -> Solution:
    """Everything that can be refused is refused before a folder or an MLflow run is made."""
    if output.resume and output.out is None:
        raise InputError("--resume needs --out, the folder of the run to start or go on with")
    began = time.perf_counter()
    with ExitStack() as stack:
        folder, mlflow = None, output.mlflow
        if output.resume and output.out and holds(output.out):
            folder = stack.enter_context(RunFolder.claim(output.out))
            mlflow = mlflow and mlflow.after(folder.manifest.mlflow, folder.path)
            settings = _same_run(folder, game, settings)
        elif output.out is not None:
            require_unused(output.out)
        run = Invocation(game, settings, display, signals, began, stack)
        if folder is not None:
            run.check_memory(folder)
        run.settle(output.store)
        if folder is None and output.store:
            folder = stack.enter_context(run.create_folder(output.out, mlflow))
        return run.finish(folder, mlflow)


def go_on(
    path: Path, changes: Settings, mlflow: Destination | None, display: Display, signals: Signals
) -> Solution:
    """Resume a run with its own settings, but for those given. It is logged if it was before."""
    began = time.perf_counter()
    with ExitStack() as stack:
        folder = stack.enter_context(RunFolder.claim(path))
        manifest, given = folder.manifest, changes.model_dump(exclude_unset=True)
        inherited = dict(manifest.asked or manifest.settings)
        if name := inherited.get("memory"):
            inherited["memory"] = Tabulated.read(
                name, folder.table(MEMORY), manifest.size["stages"]
            )
        if given.get("workers") == 0 or "address" in given:
            inherited |= {"address": None, "workers": None}
        if (inherited.get("max_iterations") or 0) <= (
            manifest.result.iterations if manifest.result else -1
        ):
            inherited["max_iterations"] = None  # it has been reached, and the user wants more
        game = folder.game()
        settings = _same_run(
            folder, game, Settings.read(inherited | {"method": "auto"} | given, Place(str(path)))
        )
        if not folder.checkpoints.exist():
            display.tell(["No checkpoint was reached, so the run starts from the beginning."])
        logged = mlflow is not None and (manifest.mlflow or mlflow.tracking_uri)
        run = Invocation(game, settings, display, signals, began, stack)
        run.settle(stored=True)
        mlflow = mlflow.after(manifest.mlflow, path) if mlflow and logged else None
        return run.finish(folder, mlflow)


def prepare(game: Game, settings: Settings, path: Path) -> None:
    """Make a run's folder, from which `go_on` can start it, or check the one that is there."""
    if (path / MANIFEST).exists() and settings.memory is None:
        return
    with ExitStack() as stack:
        run = Invocation(game, settings, Display(), Signals(), 0.0, stack)
        if (path / MANIFEST).exists():
            run.check_memory(RunFolder.open(path))
        else:
            stack.enter_context(run.create_folder(path, None))


def _same_run(folder: RunFolder, game: Game, settings: Settings) -> Settings:
    """The settings with the folder's method, or a refusal if they ask for another run."""
    before, now = folder.manifest.settings, settings.describe()
    changed = [
        f"--{key.replace('_', '-')} {'unset' if before[key] is None else before[key]}"
        for key in ("window", "memory", "best_response", "seed")
        if before[key] != now[key]
    ]
    if settings.method not in ("auto", before["method"]):
        changed.append(f"--method {before['method']}")
    if game.fingerprint != folder.manifest.game_hash:
        changed = ["another game, or another version of this one"]
    if changed:
        raise InputError(
            f"the run in {folder.path} has {changed[0]}; name a new folder, or undo that"
        )
    begun = folder.manifest.result or folder.checkpoints.exist()
    if not begun and folder.manifest.asked.get("method") == "auto":
        return settings  # the choice may still be open
    if before["method"] not in get_args(Settings.model_fields["method"].annotation):
        return settings  # the family has only one
    return settings.model_copy(update={"method": before["method"]})
