"""The rules of a swarm game with no losses, worked out from the counts in its labels."""

from typing import cast

import numpy as np
import pyarrow as pa

from feint.solver.core.arrays import Floats, Ints, kernel
from feint.solver.observer.controllers.distributions import Distributions
from feint.solver.observer.labels import Labels, distinct_cases
from feint.solver.observer.model import ObserverGame
from feint.solver.observer.policies.lotteries import Lotteries
from feint.solver.observer.policies.rules import ListedRules, Rules
from feint.solver.observer.swarm.game import SwarmGame
from feint.solver.observer.swarm.moves import CountedMoves
from feint.solver.observer.swarm.names import read_counts, spell_states


def rules_of(game: ObserverGame) -> Rules:
    """The rules from counts where those suffice, since then no table need be built."""
    return CountedRules(cast(SwarmGame, game)) if game.counts_suffice else ListedRules(game)


class CountedRules(Rules):
    def __init__(self, game: SwarmGame) -> None:
        self._game, self._layers = game, game.layers

    def prior(self) -> Lotteries:
        states, odds = self._game.starts
        return Lotteries(np.array([0, len(odds)]), odds, [lambda row: self._spell(0, states[row])])

    def next_states(self, t: int, state: Labels, move: Labels) -> Lotteries:
        ahead = self._advance(t, state, move)[1]
        return Lotteries(np.arange(len(move) + 1), np.ones(len(move)), [ahead.take])

    def advance(
        self, t: int, state: Labels, move: Labels, rng: np.random.Generator
    ) -> tuple[Floats, Labels]:
        return self._advance(t, state, move)

    def payoffs(self, t: int, state: Labels, guess: Labels) -> Floats:
        example, case = distinct_cases(state, guess)
        state, guess = state.compact, guess.compact
        counts = self._counts(t, pa.concat_arrays([state.values, guess.values]))
        error = counts[state.codes[example]] - counts[len(state.values) + guess.codes[example]]
        return np.asarray(abs(error) @ self._weights(t))[case]

    def best_guesses(self, t: int, state: Labels, posteriors: Distributions) -> Labels:
        counts = self._counts(t, state.compact.values)[state.compact.codes]
        return self._spell(t, medians(posteriors, counts, self._weights(t), self._game.agents))

    def random_guesses(self, t: int, count: int, rng: np.random.Generator) -> Labels:
        """A multinomial with uniform odds is uniform. One more place takes the agents left out."""
        odds = rng.dirichlet(np.ones(len(self._layers[t].positions) + 1), count)
        return self._spell(t, rng.multinomial(self._game.agents, odds)[:, :-1])

    def _advance(self, t: int, state: Labels, move: Labels) -> tuple[Floats, Labels]:
        moves, code = CountedMoves.read(self._layers[t], move.compact.values), move.compact.codes
        if t + 1 < len(self._layers):
            state = Labels(moves.next_states(self._layers[t + 1]), code)
        return moves.rewards[code], state

    def _weights(self, t: int) -> Floats:
        return np.array(self._layers[t].shape.weights, np.float64)

    def _counts(self, t: int, labels: pa.Array) -> Ints:
        return read_counts(self._layers[t].positions, labels)[0]

    def _spell(self, t: int, counts: Ints) -> Labels:
        return Labels.of(spell_states(self._layers[t].positions, counts))


@kernel
def medians(beliefs: Distributions, states: Ints, weight: Floats, agents: int) -> Ints:
    """[belief, position] the guess with the least expected error, of at most so many agents.

    Raising the guess at v past j gains w_v (2 P(x_v > j) − 1). That falls with j, so the best guess
    takes the steps that gain, the largest first. With agents to spare it is each position's median.
    """
    guess = np.zeros((len(beliefs.start) - 1, len(weight)), np.int64)
    for b in range(len(guess)):
        held = beliefs.items[beliefs.start[b] : beliefs.start[b + 1]]
        odds = beliefs.weight[beliefs.start[b] : beliefs.start[b + 1]]
        room, steps = len(held) * len(weight), 0
        loss, where, length = np.empty(room), np.empty(room, np.int64), np.empty(room, np.int64)
        counts = np.empty(len(held))
        for v in range(len(weight)):
            for i in range(len(held)):
                counts[i] = states[held[i], v]
            if not counts.any():
                continue
            above, level = 1.0, 0
            for i in np.argsort(counts):
                if above > 0.5 and counts[i] > level:
                    loss[steps], where[steps] = weight[v] * (1 - 2 * above), v
                    length[steps], level = int(counts[i]) - level, int(counts[i])
                    steps += 1
                above -= odds[i]
        left = agents
        for step in np.argsort(loss[:steps]):
            taken = min(length[step], left)
            guess[b, where[step]] += taken
            left -= taken
    return guess
