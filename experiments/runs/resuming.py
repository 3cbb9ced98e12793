"""Which settings a run takes from its folder when it goes on, and which it may not change."""

from feint.solver.core.errors import InputError
from feint.solver.core.game import Game
from feint.solver.core.method import Method
from feint.solver.core.places import Place
from feint.solver.core.result import Tables
from feint.solver.core.settings import DEFAULT_METHOD, Settings
from feint.solver.core.texts import checksum
from feint.solver.families import make_method
from feint.solver.observer.sequence_form.tabulated import Tabulated
from feint.solver.observer.tables import MEMORY
from feint.tracking.folder.run import RunFolder

FIXED = "window", "memory", "method", "best_response", "seed"


def inherited_settings(folder: RunFolder, changes: Settings) -> Settings:
    """The settings that the run was asked for, but for those given now."""
    manifest, given = folder.manifest, changes.model_dump(exclude_unset=True)
    inherited = dict(manifest.asked or manifest.settings)
    if name := inherited.get("memory"):
        inherited["memory"] = Tabulated.read(name, folder.table(MEMORY), manifest.size["stages"])
    if given.get("workers") == 0 or "address" in given:
        inherited |= {"address": None, "workers": None}
    if manifest.result and (inherited.get("max_iterations") or 0) <= manifest.result.iterations:
        inherited["max_iterations"] = None  # it has been reached, and the user wants more
    return Settings.read(inherited | given, Place(str(folder.path)))


def has_begun(folder: RunFolder) -> bool:
    return bool(folder.manifest.result or folder.checkpoints.exist())


def resumed_method(folder: RunFolder, game: Game, settings: Settings) -> Method:
    """The method that the folder's run was asked for, or a refusal if this is another run."""
    before, now = folder.manifest.settings, settings.describe()
    asked = folder.manifest.asked.get("method", before["method"])
    if settings.method in (DEFAULT_METHOD, asked):
        now["method"] = before["method"]
    changed = [
        f"--{key.replace('_', '-')} {'unset' if before[key] is None else before[key]}"
        for key in FIXED
        if before[key] != now[key]
    ]
    if game.fingerprint != folder.manifest.game_hash:
        changed = ["another game, or another version of this one"]
    if changed:
        raise InputError(
            f"the run in {folder.path} has {changed[0]}; name a new folder, or undo that"
        )
    if has_begun(folder):  # the method that it has come to must take the device that is asked for
        make_method(game, settings.model_copy(update={"method": before["method"]}))
    method = make_method(game, settings.model_copy(update={"method": asked}))
    if has_begun(folder) or settings.method == before["method"]:
        method.resume_as(before["method"])
    for name, table in Tables(method.plan.inputs).items():
        if checksum(table) != checksum(folder.table(name)):
            raise InputError(
                f"the {name} has changed since the run in {folder.path}; name a new folder"
            )
    return method
