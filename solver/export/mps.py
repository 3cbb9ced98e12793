"""An observer game's linear program as an MPS file. Its maximum is the value of the game."""

from pathlib import Path

from feint.solver import highs
from feint.solver.explicit.programs import game_program
from feint.solver.hosts import ThreadHost
from feint.solver.observer.model import ObserverGame
from feint.solver.observer.planning import plan
from feint.solver.settings import Settings


def write_mps(game: ObserverGame, settings: Settings, path: Path) -> dict[str, int]:
    """Write the program that `--method lp` solves, unscaled, and return its size."""
    host = ThreadHost()
    plan(game, settings.model_copy(update={"method": "lp"})).start(host)
    program = host.run(lambda shard: game_program(shard.slice, shard.prior, 1.0))[0]
    solver = highs.new_solver()
    highs.load(solver, program)
    highs.require(solver.writeModel(str(path)), f"to write {path}")
    return {"variables": len(program.gain), "constraints": len(program.low)}
