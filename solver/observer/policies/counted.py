"""The rules of a swarm game, worked out from the counts in its labels."""

from collections import Counter
from collections.abc import Callable, Mapping

import numpy as np
import pyarrow as pa

from feint.solver.core.arrays import Floats, Ints, kernel
from feint.solver.core.errors import listing
from feint.solver.observer.controllers.distributions import Distributions
from feint.solver.observer.labels import Labels, distinct_cases
from feint.solver.observer.model import ObserverGame
from feint.solver.observer.policies.lotteries import Dice, Lotteries
from feint.solver.observer.policies.notation import parts
from feint.solver.observer.policies.rules import IllegalError, ListedRules, Rules
from feint.solver.observer.swarm.game import SwarmGame
from feint.solver.observer.swarm.layers import Layer
from feint.solver.observer.swarm.moves import CountedMoves
from feint.solver.observer.swarm.names import read_counts, spell_states
from feint.solver.observer.swarm.stages import arrivals

_Titled = Callable[[str], str]  # a label as people read it


def rules_of(game: ObserverGame) -> Rules:
    """A swarm's rules come from counts, which need no table and cover every legal move."""
    return CountedRules(game) if isinstance(game, SwarmGame) else ListedRules(game)


class CountedRules(Rules):
    def __init__(self, game: SwarmGame) -> None:
        self._game, self._layers = game, game.layers

    def prior(self) -> Lotteries:
        states, odds = self._game.starts
        return Lotteries(np.array([0, len(odds)]), odds, [lambda row: self._spell(0, states[row])])

    def next_states(self, t: int, state: Labels, move: Labels) -> Lotteries:
        if self._game.counts_suffice:
            return Lotteries.sure(self._advance(t, state, move)[1])
        flows = CountedMoves.read(layer := self._layers[t], move.compact.values).flows
        outcomes, chance, ahead = arrivals(layer.shape, flows, self._game.agents)
        start, link = outcomes.entries(move.compact.codes)
        states = self._spell(t + 1, ahead).take(outcomes.items[link])
        return Lotteries(start, chance[link], [states.take])

    def advance(
        self, t: int, state: Labels, move: Labels, rng: np.random.Generator
    ) -> tuple[Floats, Labels]:
        if self._game.counts_suffice or t + 1 == len(self._layers):
            return self._advance(t, state, move)
        return self.rewards(t, state, move), Dice(rng).draw(self.next_states, t, state, move)[0]

    def rewards(self, t: int, state: Labels, move: Labels) -> Floats:
        return CountedMoves.read(self._layers[t], move.compact.values).rewards[move.compact.codes]

    def legal_moves(self, t: int, state: Labels, move: Labels) -> tuple[Labels, Labels]:
        layer, (example, case) = self._layers[t], distinct_cases(state, move)
        state, move = state.take(example), move.take(example)
        index, titled = {name: i for i, name in enumerate(layer.legs)}, self._game.titled
        flows, hidden = np.zeros((2, len(example), len(index)), np.int64)
        for row, labels in enumerate(zip(state.tolist(), move.tolist(), strict=True)):
            if fault := _fault(layer, index, titled, *labels):
                raise IllegalError.move(t, titled(labels[0]), titled(labels[1]), fault)
            for name, agents, unseen in parts(labels[1]):
                flows[row, index[name]], hidden[row, index[name]] = agents, unseen
        made = CountedMoves(layer, flows, hidden)
        return Labels(made.names(), case), Labels(made.observations(), case)

    def legal_guesses(self, t: int, observation: Labels, guess: Labels) -> Labels:
        index, guess = {name: i for i, name in enumerate(self._layers[t].positions)}, guess.compact
        counts, titled = np.zeros((len(guess.values), len(index)), np.int64), self._game.titled
        for row, label in enumerate(guess.values.to_pylist()):
            if fault := _wrong_guess(index, self._game.agents, titled, label):
                seen = observation.take(np.flatnonzero(guess.codes == row)).item
                raise IllegalError.guess(t, titled(seen), titled(label), fault)
            for name, agents, _ in parts(label):
                counts[row, index[name]] = agents
        return self._spell(t, counts).take(guess.codes)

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


def _fault(
    layer: Layer, legs: Mapping[str, int], titled: _Titled, state: str, move: str
) -> str | None:
    """Why a move is illegal. To hide where no sensor looks is legal, and changes nothing."""
    here, sent, named = {x: n for x, n, _ in parts(state)}, Counter[str](), set()

    def leaving(*places: str) -> str:
        tails = (layer.positions[leg.tail] for leg in layer.shape.legs)
        return listing([titled(x) for x, tail in zip(legs, tails, strict=True) if tail in places])

    for name, agents, hidden in parts(move):
        if name not in legs:
            return f"no agent can take {titled(name)} at this stage; use {leaving(*here) or 'none'}"
        if name in named:
            return f"it names {titled(name)} twice"
        leg = layer.shape.legs[legs[name]]
        if hidden > (most := min(agents, leg.hide) if leg.watched else agents):
            return f"it hides {hidden} on {titled(name)}, where at most {most} can hide"
        sent[layer.positions[leg.tail]] += agents
        named.add(name)
    for x in here | sent:
        if sent[x] != here.get(x, 0):
            return (
                f"{titled(x)} has {here.get(x, 0)} of the agents, and it sends {sent[x]} from "
                f"there; send each agent along one edge, which from {titled(x)} is one of "
                + leaving(x)
            )
    return None


def _wrong_guess(
    positions: Mapping[str, int], most: int, titled: _Titled, guess: str
) -> str | None:
    """Why a guess is illegal."""
    named = parts(guess)
    for name, _, hidden in named:
        if name not in positions:
            known = listing(list(map(titled, positions)))
            return f"no agent can be at {titled(name)} at this stage; use {known}"
        if hidden:
            return "a guess counts agents, hidden or not"
    if len({name for name, *_ in named}) < len(named):
        return "it names one place twice"
    if (total := sum(agents for _, agents, _ in named)) > most:
        return f"it places {total} agents, and the game has at most {most}"
    return None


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
