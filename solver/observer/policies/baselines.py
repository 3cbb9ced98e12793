"""Policies that no run stores, to play against those that runs do."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from feint.solver.core.arrays import Ints, offsets, renumber
from feint.solver.observer.controllers.distributions import Distributions
from feint.solver.observer.labels import Labels, among_cases, distinct_cases
from feint.solver.observer.policies.bayes import condition, propagate
from feint.solver.observer.policies.digests import summed
from feint.solver.observer.policies.lotteries import Dice, Lotteries, LotteryTable
from feint.solver.observer.policies.policy import Observer, Rule, StoredSwarm, Swarm
from feint.solver.observer.policies.rules import ListedRules, Rules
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
    return found


def baseline_observers(rules: Rules, swarm: Swarm) -> dict[str, Observer]:
    """By name, those that can watch this swarm."""
    return {"bayes": BayesObserver(rules, swarm), "uniform": UniformObserver(rules)}


@dataclass(eq=False)
class UniformSwarm(Swarm):
    """All moves alike, so it needs them listed."""

    rules: ListedRules

    @property
    def moves(self) -> Rule:
        return lambda t, _, state: self.rules.moves(t, state)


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
    def moves(self) -> Rule:
        totals = summed(self.stored.occupancy, ["stage", "state", "move"], "occupancy")
        tables = {OCCUPANCY: totals.rename_columns({"occupancy": "probability"})}
        routes = LotteryTable(tables, OCCUPANCY, self.stored.run.stages, ["state"], ["move"])

        def moves(t: int, _: Labels, state: Labels) -> Lotteries:
            start, weight, (move,) = routes(t, state)
            return Lotteries(start, weight, [move, lambda row: self._shown(t, move(row))])

        return moves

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


class _Knowledge(NamedTuple):
    """What the Bayes observer knows before a stage. The terms are those of `bayes`."""

    group: Ints  # [episode]
    beliefs: Distributions  # [group] over cases
    node: Labels  # [case]
    state: Labels  # [case]


@dataclass(eq=False)
class BayesObserver(Observer):
    """Knows the swarm's policy, forgets nothing, and makes the best guess.

    Its node gives its knowledge when called, so none is worked out for after the last stage.
    """

    rules: Rules
    swarm: Swarm

    def start(self, episodes: int) -> Callable[[], _Knowledge]:
        prior = self.rules.prior()
        count = len(prior.weight)
        beliefs = Distributions(offsets([count]), np.arange(count), prior.probability)
        group = np.zeros(episodes, np.int64)
        return lambda: _Knowledge(group, beliefs, self.swarm.start(count), prior.every())

    def step(
        self, t: int, node: Callable[[], _Knowledge], observation: Labels, dice: Dice
    ) -> tuple[Labels, Callable[[], _Knowledge]]:
        known, swarm = node(), self.swarm
        if swarm.enter:
            links = swarm.enter(t, known.node, known.state)
            state_of_link = known.state.take(links.case)
            known = _onward(known.group, known.beliefs, links, links.every(), state_of_link)
        moves = swarm.moves(t, known.node, known.state)
        example, shown = distinct_cases(observation)
        row, shows = among_cases([moves.every(1)], [observation.take(example)])
        order = np.lexsort((shows, case := moves.case[row]))
        row, shows, case = row[order], shows[order], case[order]  # [play]
        start = offsets(np.bincount(case, minlength=len(known.state)))
        groups, group = np.unique(known.group * len(example) + shown, return_inverse=True)
        plays = Distributions(start, shows, moves.probability[row])
        joint = condition(known.beliefs, *np.divmod(groups, len(example)), plays)
        distinct, state = distinct_cases(known.state)
        posteriors = propagate(joint, Distributions.pure(state[case]), len(distinct))
        guess = self.rules.best_guesses(t, known.state.take(distinct), posteriors)

        def later() -> _Knowledge:
            play, number = renumber(joint.items)  # only those that some group finds possible
            node, state = known.node.take(case[play]), known.state.take(case[play])
            if swarm.leave:
                node = dice.follow(swarm.leave, t, node, observation.take(example[shows[play]]))
            links = self.rules.next_states(t, state, moves.outcomes[0](row[play]))
            possible = joint._replace(items=number.astype(np.int64))
            return _onward(group, possible, links, node.take(links.case), links.every())

        return guess.take(group), later


def _onward(
    group: Ints, beliefs: Distributions, links: Lotteries, node: Labels, state: Labels
) -> _Knowledge:
    """The beliefs after lotteries whose rows lead to these nodes and states."""
    example, case = distinct_cases(node, state)
    beliefs = propagate(beliefs, Distributions(links.start, case, links.probability), len(example))
    return _Knowledge(group, beliefs, node.take(example), state.take(example))
