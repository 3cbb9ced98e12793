"""The ways in which a user can name a policy."""

from collections.abc import Mapping
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

from feint.experiments.examples.catalogue import named_game
from feint.experiments.reports.naming import STORED, policy_name
from feint.experiments.reports.runs import solution_of
from feint.experiments.runs.kinds import open_run
from feint.experiments.runs.solution import Solution
from feint.experiments.studies.report import SUMMARY, Report
from feint.solver.concealment.game.explain import why_infeasible
from feint.solver.concealment.game.game import ConcealmentGame
from feint.solver.concealment.game.model import ActionSets
from feint.solver.concealment.newton.solver import PerturbedNewton, converge
from feint.solver.concealment.newton.subgame import UndecidedSubgame
from feint.solver.concealment.policies.given import completed, preferring, switching
from feint.solver.concealment.policies.play import Play, Player
from feint.solver.concealment.results.unseen import describe_unseen, unseen_facts
from feint.solver.concealment.results.verify import stored_policy
from feint.solver.concealment.studies.learning import LEARNED
from feint.solver.core.arrays import Floats
from feint.solver.core.errors import InputError
from feint.solver.core.game import Game
from feint.solver.core.loop import Bounds
from feint.solver.core.places import Place
from feint.tracking.folder.atomic import examining
from feint.tracking.folder.claims import holds

Source = Game | Solution | str | PathLike[str]  # a path is that of a run folder or a game file

_ROUGH = 1e-2  # the relative gap past which a pair of policies is not called an equilibrium


def _is_rough(bounds: Bounds) -> bool:
    return bounds.lower < (1 - _ROUGH) * bounds.upper - 1e-6


def _is_folder(path: Path) -> bool:
    with examining(path):
        return path.is_dir()


class PolicyReader:
    """Reads policies of a game, or of a solution's game, whose equilibrium is then its own."""

    def __init__(self, source: Source, study: str) -> None:
        if isinstance(source, str | PathLike):
            path = Path(source).expanduser()
            source = solution_of(path) if _is_folder(path) else named_game(str(source), {})
        game = source.game if isinstance(source, Solution) else source
        if not isinstance(game, ConcealmentGame):
            raise InputError(f"{study} is for concealment games, and {game!r} is not one")
        self.game, self.solution = game, source if isinstance(source, Solution) else None
        self.warnings: list[str] = []  # about the policies read so far
        self._stored: dict[ActionSets, Floats] = {}
        self._plays: dict[tuple[int, ...], tuple[Player, Play]] = {}
        if game.needs_unseen:
            self.warn_of_unseen()

    def warn_of_unseen(self) -> None:
        """Lead with the unseen actions of the equilibrium, and the game's value without them."""
        if self.game.unseen.any():
            self.warnings[:0] = [line for line in self._unseen if line not in self.warnings]

    @cached_property
    def _unseen(self) -> list[str]:
        if self.solution is not None:
            return describe_unseen(self.solution.answer.facts())
        facts = unseen_facts(self.game, self.solved.upper.policy)
        return describe_unseen({"unseen_actions": facts})

    def play(self, player: Player, opponent: Floats) -> Play:
        """Two policies' play. It is worked out once, however often these same arrays meet."""
        if (key := tuple(map(id, (*player, opponent)))) not in self._plays:
            self._plays[key] = player, Play(self.game, player.policy, opponent, player.switch)
        return self._plays[key][1]

    def average_play(self, opponent: Floats) -> Play:
        return self.play(Player(self.game.average), opponent)

    @property
    def value(self) -> float:
        """An upper bound on the game's value: the run's own, unless that is rough."""
        if self.solution is None or _is_rough(self.solution.bounds):
            return float(self.solved.upper.values[self.game.model.initial])
        return self.solution.upper

    @cached_property
    def solved(self) -> PerturbedNewton:
        self.require_feasible()
        method = converge(UndecidedSubgame.of(self.game), 1e-8)
        why = "play lasts too long for double precision to do better"
        self._warn_if_rough(method.certify(), why)
        return method

    def _warn_if_rough(self, bounds: Bounds, why: str) -> None:
        lower, upper = bounds.text()
        warning = (
            f"The policies and the value called 'equilibrium' may be far from it: the value is "
            f"only known to be in [{lower}, {upper}]; {why}."
        )
        if _is_rough(bounds) and warning not in self.warnings:
            self.warnings.append(warning)

    def require_feasible(self) -> None:
        if not self.game.feasible:
            raise InputError(" ".join([f"{self.game.name}:", *why_infeasible(self.game)]))

    def named(self, given: Any, role: str) -> list[tuple[str, Any]]:
        """None, one policy or a list of them, each with its name in results."""
        listed = isinstance(given, list | tuple) and not any(
            isinstance(item, Mapping) and isinstance(item.get("action"), str | int)
            for item in given
        )
        policies = [] if given is None else given if listed else [given]
        return [
            (policy_name(self.solution, p, f"{role} {n}"), p) for n, p in enumerate(policies, 1)
        ]

    def player(self, given: Any, place: Place) -> Player:
        """A policy of the player. What `learn` returned or stored keeps its switch."""
        if isinstance(given, Report) and LEARNED in given.tables:
            return switching(self.game, given.tables[LEARNED], place)
        named = isinstance(given, str) and given.startswith("prefer:")
        if isinstance(given, str | PathLike) and not named and holds(Path(given), SUMMARY):
            return switching(self.game, Path(given, f"{LEARNED}.parquet"), place)
        return Player(self._read(given, place, self.game.model.player))

    def opponent(self, given: Any, place: Place) -> Floats:
        return self._read(given, place, self.game.model.opponent)

    def _read(self, given: Any, place: Place, side: ActionSets) -> Floats:
        game, mine = self.game, side is self.game.model.player
        given = Path(given) if isinstance(given, PathLike) else given
        if isinstance(given, str):
            if given == "uniform":
                return side.evenly(game.permissible if mine else None)
            if given == "average" and mine:
                return game.average
            if given.startswith("prefer:"):
                return preferring(game, side, given.removeprefix("prefer:"), place)
            if given == STORED:
                if self.solution is None:
                    return (self.solved.upper if mine else self.solved.lower).policy
                given = self.solution
            elif not holds(Path(given).expanduser(), "."):
                raise place.error(
                    f"{given!r} is neither a file nor a folder; give a table of state, action, p, "
                    f"a run folder, {'average, ' * mine}uniform, equilibrium or prefer:ACTION"
                )
        if isinstance(given, str | Path) and _is_folder(Path(given)):
            given = open_run(given)
        if isinstance(given, Solution):
            if given is self.solution:
                self.require_feasible()
                self._warn_if_rough(given.bounds, "solve the game to a smaller gap")
                if side not in self._stored:
                    self._stored[side] = stored_policy(game, given.tables, side)
                return self._stored[side]
            if (name := f"{side.role}_policy") not in given.tables:
                raise place.error(f"that run has no {name}; give a solved concealment game")
            given = given.tables[name]
        return completed(game, side, given, place)
