"""What the family of concealment games offers a run: reading, sizing, planning and verifying."""

from functools import cached_property

from feint.solver.concealment.game import explain
from feint.solver.concealment.game.game import ConcealmentGame
from feint.solver.concealment.game.schema import read_game
from feint.solver.concealment.game.sizing import bytes_needed, require_precision, require_room
from feint.solver.concealment.newton.subgame import UndecidedSubgame
from feint.solver.concealment.results.answer import NewtonRun, meaning
from feint.solver.concealment.results.verify import verify
from feint.solver.core.budget import Overhead
from feint.solver.core.game import Family
from feint.solver.core.method import Measure, Method, Plan, Runtime, Solver
from feint.solver.core.places import Place
from feint.solver.core.units import format_ram

SECONDS_PER_BYTE = 1e-8  # to save the state; see benchmarks/fits/overhead.py
CONCEALMENT = Family(read_game, verify, meaning, example="cyber")


class NewtonMethod(Method):
    name, most_workers = "newton", 0
    game: ConcealmentGame

    @cached_property
    def size(self) -> Measure:
        """The game's size and its regions."""
        states, cells, _ = self._counts
        needed = bytes_needed(*self._counts)
        figures = {"states": states, "decisions": cells, "bytes": needed, "estimated": False}
        lines = explain.describe(self.game)
        lines[1] += f", in {format_ram(needed)}"
        return Measure(figures, lines)

    @cached_property
    def plan(self) -> Plan:
        game = self.game
        require_precision(Place(game.name), game.alpha)
        require_room(Place(game.name), *self._counts, self.settings.ram)
        overhead = Overhead(finish=SECONDS_PER_BYTE * self.size.figures["bytes"])
        params = {"objective": game.objective}
        return Plan(self.name, params, overhead, most_workers=self.most_workers)

    def start(self, runtime: Runtime) -> Solver:
        runtime.host(self.plan)  # the run's own thread, on which all the work is done
        return NewtonRun(
            UndecidedSubgame.of(self.game), self.settings.gap, self.settings.seed, runtime
        )

    @property
    def _counts(self) -> tuple[int, int, int]:
        model = self.game.model
        return len(model.states), len(model.cell_draw), int(model.draws.nnz)
