"""Observers that guess for all episodes at once: a run's, and those that no run stores."""

from collections.abc import Callable, Mapping

import numpy as np
import pyarrow as pa
from scipy import sparse

from feint.solver.arrays import Floats, Ints
from feint.solver.episodes.lotteries import Lotteries
from feint.solver.episodes.memories import Memories
from feint.solver.episodes.swarms import Turn
from feint.solver.observer import tables as stored
from feint.solver.observer.model import Model
from feint.solver.observer.recall import Recall
from feint.solver.observer.tables import StageRows

# From the stage, the swarm's policy at it and each episode's observation to each episode's guess.
Observer = Callable[[int, Turn, Ints, np.random.Generator], Ints]
_BLOCK = 2**11  # episodes that are filtered together


def uniform_observer(model: Model) -> Observer:
    """All guesses alike."""
    return lambda t, _, shown, rng: rng.integers(model.stages[t].payoff.shape[1], size=len(shown))


def stored_observer(
    model: Model, tables: Mapping[str, pa.Table], recall: Recall, episodes: int
) -> Observer:
    """A solution's observer policy."""
    if stored.OBSERVER_TRANSITIONS in tables:
        return _Controller(model, tables, episodes)
    memories = Memories(model, tables, recall, episodes)
    policy = StageRows.split(tables, stored.OBSERVER, range(len(model.stages)))

    def guess(t: int, _: Turn, shown: Ints, rng: np.random.Generator) -> Ints:
        stage, names = model.stages[t], model.names[t]
        if recall.memory is None:
            rows, memory = memories.select(next(policy))
            key = memory * stage.observations + rows.observations(stage, names)
            case = memories.held * stage.observations + shown
            memories.see(t, shown, rng)
        else:  # it guesses from the updated memory alone
            memories.see(t, shown, rng)
            (rows, key), case = memories.select(next(policy)), memories.held
        row = Lotteries(key, rows.numbers("probability")).draw(case, rng)
        return rows.guesses(stage, names)[row]

    return guess


class _Controller:
    def __init__(self, model: Model, tables: Mapping[str, pa.Table], episodes: int) -> None:
        stages = len(model.stages)
        self._model, self._most = model, len(tables[stored.OBSERVER_NODES])  # nodes
        self._guesses = StageRows.split(tables, stored.OBSERVER, range(stages))
        self._fallbacks = StageRows.split(tables, stored.OBSERVER_NODES, range(stages))
        self._nexts = StageRows.split(tables, stored.OBSERVER_TRANSITIONS, range(-1, stages - 1))
        self._case: Ints = np.zeros(episodes, np.int64)  # the key of the last reply

    def __call__(self, t: int, _: Turn, shown: Ints, rng: np.random.Generator) -> Ints:
        before, rows, listed = next(self._nexts), next(self._guesses), next(self._fallbacks)
        stage, count = self._model.stages[t], len(listed.table)
        node = before.nodes("next_node", count)[self._replies(before).draw(self._case, rng)]
        fallback, replies = np.arange(count), self._replies(rows)
        fallback[listed.nodes("node", count)] = listed.nodes("fallback", count)
        node = np.where(replies.has(node * stage.observations + shown), node, fallback[node])
        self._case = node * stage.observations + shown
        return rows.guesses(stage, self._model.names[t])[replies.draw(self._case, rng)]

    def _replies(self, rows: StageRows) -> Lotteries:
        """By node * observations + observation. Before stage 0 there is none."""
        key = rows.nodes("node", self._most)
        if rows.stage >= 0:
            stage, names = self._model.stages[rows.stage], self._model.names[rows.stage]
            key = key * stage.observations + rows.observations(stage, names)
        return Lotteries(key, rows.numbers("probability"))


class BayesObserver:
    """Knows the swarm's policy and forgets nothing: the exact filter over (node, state)."""

    def __init__(self, model: Model, episodes: int) -> None:
        self._model, prior = model, sparse.csr_array(model.prior[None])
        blocks = np.array_split(np.arange(episodes), range(_BLOCK, episodes, _BLOCK))
        # Each belief is [episode, last node * states + state].
        self._beliefs = [(block, prior[0 * block].tocoo()) for block in blocks]

    def __call__(self, t: int, turn: Turn, shown: Ints, rng: np.random.Generator) -> Ints:
        stage, guess = self._model.stages[t], np.empty(len(shown), np.int64)
        ahead = self._model.stages[t + 1].states if len(stage.chance) else 0
        showing = Lotteries(turn.case * stage.observations + turn.shows, turn.probability)
        for number, (block, belief) in enumerate(self._beliefs):
            episode, case, mass = belief.row, belief.col.astype(np.int64), belief.data
            if turn.memory is not None:
                case = turn.memory[block][episode] * stage.states + case % stage.states
            elif turn.links is not None:
                link, entry = turn.links.lotteries.rows(case)
                case = turn.links.node[link] * stage.states + case[entry] % stage.states
                episode, mass = episode[entry], mass[entry] * turn.links.probability[link]
            row, entry = showing.rows(case * stage.observations + shown[block][episode])
            mass = mass[entry] * turn.probability[row]
            played = _summed(episode[entry], row, mass, len(block))
            episode, move = played.row, turn.move[played.col]
            mass = played.data / np.bincount(episode, played.data)[episode]
            posterior = (mass, (episode, stage.state[move])), (len(block), stage.states)
            guess[block] = (sparse.csr_array(*posterior) @ stage.payoff).argmin(axis=1)
            link, entry = stage.successors.positions(move)
            case = turn.case[played.col][entry] // stage.states * ahead
            case, mass = case + stage.successors.items[link], mass[entry] * stage.chance[link]
            self._beliefs[number] = block, _summed(episode[entry], case, mass, len(block))
        return guess


def _summed(row: Ints, column: Ints, mass: Floats, rows: int) -> sparse.coo_array:
    """The entries, with those in one place added up."""
    return sparse.csr_array((mass, (row, column)), (rows, column.max(initial=0) + 1)).tocoo()
