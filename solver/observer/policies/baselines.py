"""Policies that no run stores, to play against those that runs do."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from feint.solver.core.arrays import Ints
from feint.solver.observer.labels import Labels
from feint.solver.observer.policies.filtering import BayesObserver
from feint.solver.observer.policies.lotteries import Dice, Lotteries, LotteryTable
from feint.solver.observer.policies.policy import Observer, StoredSwarm, Swarm
from feint.solver.observer.policies.rules import ListedRules, Rules
from feint.solver.observer.policies.shortest import RewardSeekingSwarm, ShortestPathSwarm
from feint.solver.observer.swarm.game import SwarmGame
from feint.solver.observer.swarm.names import read_counts, spell_moves, spell_sights, watched
from feint.solver.observer.tables import OCCUPANCY


def baseline_swarms(own: StoredSwarm) -> dict[str, Swarm]:
    """By name, those that can take the place of a run's own swarm."""
    game = own.run.game
    found: dict[str, Swarm] = {"uniform": UniformSwarm(ListedRules(game))}
    if isinstance(game, SwarmGame):
        found["never-hide"] = NaiveSwarm(game, own, hide=False)
        found["always-hide"] = NaiveSwarm(game, own, hide=True)
        found["shortest-path"] = ShortestPathSwarm(game)
    else:
        found["shortest-path"] = RewardSeekingSwarm(ListedRules(game), game.model)
    return found


def baseline_observers(rules: Rules, swarm: Swarm) -> dict[str, Observer]:
    """By name, those that can watch this swarm."""
    return {"bayes": BayesObserver(rules, swarm), "uniform": UniformObserver(rules)}


@dataclass(eq=False)
class UniformSwarm(Swarm):
    """All moves alike, so it needs them listed."""

    rules: ListedRules

    def moves(self, t: int, node: Labels, state: Labels) -> Lotteries:
        return self.rules.moves(t, state)


class NaiveSwarm(Swarm):
    """Takes each route as often as a stored swarm does, and hides all that it can, or nobody.

    It draws the stored swarm's moves, since hiding changes neither rewards nor next states.
    """

    def __init__(self, game: SwarmGame, stored: StoredSwarm, hide: bool) -> None:
        self.game, self.stored, self.hide = game, stored, hide
        name = "always-hide" if hide else "never-hide"
        self.caveats = [
            f"{name} keeps the run's routes, which were chosen for the run's own hiding. "
            "To see what hiding buys, solve the game again with hide 0 on every edge."
        ]

    @cached_property
    def _routes(self) -> LotteryTable:
        tables = {OCCUPANCY: self.stored.occupancy.rename_columns({"occupancy": "probability"})}
        return LotteryTable(tables, OCCUPANCY, self.stored.run.stages, ["state"], ["move"])

    def moves(self, t: int, node: Labels, state: Labels) -> Lotteries:
        start, weight, (move,) = self._routes(t, state)
        return Lotteries(start, weight, [move, lambda row: self._shown(t, move(row))])

    def recorded(self, t: int, move: Labels) -> Labels:
        spelt = spell_moves(self.game.layers[t], *self._counts(t, move))
        return Labels(spelt, move.compact.codes)

    def _shown(self, t: int, move: Labels) -> Labels:
        spelt = spell_sights(self.game.layers[t], self._counts(t, move)[1])
        return Labels(spelt, move.compact.codes)

    def _counts(self, t: int, move: Labels) -> tuple[Ints, Ints]:
        """For each distinct move, the agents on each leg and those shown on each watched leg."""
        layer = self.game.layers[t]
        flows, _ = read_counts(layer.legs, move.compact.values)
        shown = np.maximum(flows - [self.hide * leg.hide for leg in layer.shape.legs], 0)
        return flows, shown[:, watched(layer)]


@dataclass(eq=False)
class UniformObserver(Observer):
    """All guesses alike."""

    rules: Rules

    def step(self, t: int, node: Labels, observation: Labels, dice: Dice) -> tuple[Labels, Labels]:
        return self.rules.random_guesses(t, len(observation), dice.rng), node
