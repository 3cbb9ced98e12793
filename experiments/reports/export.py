"""A game as a file for another solver."""

from os import PathLike
from pathlib import Path
from typing import Any

from feint.solver.core.errors import InputError
from feint.solver.core.game import Game
from feint.solver.core.places import Place
from feint.solver.core.settings import Settings
from feint.solver.observer.export.efg import Tree, count_nodes
from feint.solver.observer.methods.explicit.method import LpMethod
from feint.solver.observer.model import ObserverGame
from feint.tracking.folder.atomic import drafted, require_new


def export(game: Game, path: str | PathLike[str], **settings: Any) -> dict[str, Any]:
    """Write a swarm or observer game as `.efg`, or its linear program as `.mps`.

    `window`, `memory` and `max_ram` are as for `solve`. The result says what was written.
    """
    return export_with(game, Path(path), Settings.read(settings, Place("export")))


def export_with(game: Game, path: Path, settings: Settings) -> dict[str, Any]:
    if not isinstance(game, ObserverGame):
        raise InputError(
            f"export is for swarm and observer games, and {game!r} is not one: a KL divergence is "
            "not linear, so it has no finite tree or linear program; check it with `feint verify`"
        )
    require_new(path, (".efg", ".mps"))
    lp = LpMethod(game, settings)
    lp.sizing.require_tables(lp)
    observer = str(lp.sizing.recall)
    with drafted(path) as draft:
        if draft.suffix == ".mps":
            from feint.solver.observer.export.mps import write_mps

            lp.require_room()
            size = write_mps(game.model, lp.sizing.graph, draft)
        else:
            size = {"nodes": count_nodes(game.model)}
            with draft.open("w", encoding="ascii") as file:
                lines = Tree(game.model, settings).lines(f"{game.name}, {observer}")
                file.writelines(f"{line}\n" for line in lines)
    return {"game": game.name, "observer": observer, "file": str(path.resolve()), **size}
