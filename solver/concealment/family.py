"""What the family of concealment games offers a run: reading, sizing, planning and verifying."""

from feint.solver.concealment.game import explain
from feint.solver.concealment.game.game import ConcealmentGame
from feint.solver.concealment.game.schema import read_game as read_game
from feint.solver.concealment.game.sizing import bytes_needed, require_precision, require_room
from feint.solver.concealment.newton.subgame import UndecidedSubgame
from feint.solver.concealment.results.answer import NewtonRun
from feint.solver.concealment.results.answer import meaning as meaning
from feint.solver.concealment.results.verify import verify as verify
from feint.solver.core.budget import Overhead
from feint.solver.core.game import Measure, Plan
from feint.solver.core.places import FlagPlace, Place
from feint.solver.core.settings import Settings
from feint.solver.core.units import format_ram

_FOR_OBSERVERS = {"window": None, "memory": None, "method": "auto", "best_response": "dp"}


def measure(game: ConcealmentGame, settings: Settings) -> Measure:
    """The game's size and its regions."""
    for key, default in _FOR_OBSERVERS.items():
        if getattr(settings, key) != default:
            raise (FlagPlace("") / key).error(
                f"{settings.describe()[key]} applies only to swarm and observer games, and "
                f"{game.name} is a concealment game; leave it out"
            )
    states, cells, entries = _counts(game)
    needed = bytes_needed(states, cells, entries)
    figures = {"states": states, "decisions": cells, "bytes": needed, "estimated": False}
    lines = explain.describe(game)
    lines[1] += f", in {format_ram(needed)}"
    return Measure(figures, lines)


def plan(game: ConcealmentGame, settings: Settings) -> Plan:
    """How to solve the game, or a refusal before the solver's arrays are allocated."""
    require_precision(Place(game.name), game.alpha)
    require_room(Place(game.name), *_counts(game), settings.ram)
    size, subgame = measure(game, settings), UndecidedSubgame.of(game)
    overhead = Overhead(finish=1e-8 * size.figures["bytes"])
    params = {"objective": game.objective}
    return Plan(
        "newton", params, size, 1, 0, lambda _: NewtonRun(subgame, settings.gap), overhead=overhead
    )


def _counts(game: ConcealmentGame) -> tuple[int, int, int]:
    return len(game.model.states), len(game.model.cell_draw), int(game.model.draws.nnz)
