"""Observers that guess for all episodes at once: a run's, and those that no run stores."""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np
import pyarrow as pa
from scipy import sparse

from feint.solver.core.arrays import Floats, Ints
from feint.solver.observer import tables as stored
from feint.solver.observer.model import Model
from feint.solver.observer.policies.lotteries import Lotteries
from feint.solver.observer.policies.memories import Memories
from feint.solver.observer.policies.swarms import Turn
from feint.solver.observer.recall import Recall
from feint.solver.observer.stored import StageRows, StageWords

# From the stage, the swarm's policy at it and each episode's observation to each episode's guess.
Observer = Callable[[StageWords, Turn, Ints, np.random.Generator], Ints]
_BLOCK = 2**11  # groups that are filtered together


def uniform_observer(words: StageWords, _: Turn, shown: Ints, rng: np.random.Generator) -> Ints:
    """All guesses alike."""
    return rng.integers(words.stage.payoff.shape[1], size=len(shown))


def stored_observer(
    tables: Mapping[str, pa.Table], recall: Recall, stages: int, episodes: int
) -> Observer:
    """A solution's observer policy."""
    if stored.OBSERVER_TRANSITIONS in tables:
        return _Controller(tables, stages, episodes)
    memories = Memories(tables, recall, stages, episodes)
    policy = StageRows.split(tables, stored.OBSERVER, range(stages))

    def guess(words: StageWords, _: Turn, shown: Ints, rng: np.random.Generator) -> Ints:
        if recall.memory is None:
            rows, cases, case = memories.cases(next(policy), words, shown)
            memories.see(words, shown, rng)
        else:  # it guesses from the updated memory alone
            memories.see(words, shown, rng)
            (rows, cases), case = memories.select(next(policy)), memories.held
        row = Lotteries(cases, rows.numbers("probability")).draw(case, rng)
        return np.asarray(rows.indices("guess", words.guess)[row])

    return guess


class _Controller:
    def __init__(self, tables: Mapping[str, pa.Table], stages: int, episodes: int) -> None:
        self._guesses = StageRows.split(tables, stored.OBSERVER, range(stages))
        self._fallbacks = StageRows.split(tables, stored.OBSERVER_NODES, range(stages))
        self._nexts = StageRows.split(tables, stored.OBSERVER_TRANSITIONS, range(-1, stages - 1))
        self._most = len(tables[stored.OBSERVER_NODES])  # nodes
        self._last: tuple[StageWords | None, Ints] = None, np.zeros(episodes, np.int64)

    def __call__(self, words: StageWords, _: Turn, shown: Ints, rng: np.random.Generator) -> Ints:
        into, rows, listed = next(self._nexts), next(self._guesses), next(self._fallbacks)
        (before, case), count, width = self._last, len(listed.table), words.stage.observations
        node = into.nodes("next_node", count)[self._replies(into, before).draw(case, rng)]
        fallback, replies = np.arange(count), self._replies(rows, words)
        fallback[listed.nodes("node", count)] = listed.nodes("fallback", count)
        case = np.where(replies.has(node * width + shown), node, fallback[node]) * width + shown
        self._last = words, case
        return np.asarray(rows.indices("guess", words.guess)[replies.draw(case, rng)])

    def _replies(self, rows: StageRows, words: StageWords | None) -> Lotteries:
        """By node * observations + observation. Before stage 0 nothing is observed."""
        key = rows.nodes("node", self._most)
        if words is not None:
            key = key * words.stage.observations + rows.indices("observation", words.observation)
        return Lotteries(key, rows.numbers("probability"))


class BayesObserver:
    """Knows the swarm's policy and forgets nothing: the exact filter over (node, state).

    Episodes that have shown the same so far form a group, which is filtered once.
    """

    def __init__(self, model: Model, episodes: int) -> None:
        self._ahead = (stage.states for stage in model.stages[1:])
        self._group: Ints = np.zeros(episodes, np.int64)
        self._beliefs = sparse.csr_array(model.prior[None])  # [group, last node * states + state]

    def __call__(self, words: StageWords, turn: Turn, shown: Ints, _: np.random.Generator) -> Ints:
        stage, ahead, before = words.stage, next(self._ahead, 0), self._group
        keys = before * stage.observations + shown
        examples, self._group = np.unique(keys, return_index=True, return_inverse=True)[1:]
        showing = Lotteries(turn.case * stage.observations + turn.shows, turn.probability)
        guesses, beliefs, width = [], [], (turn.case.max() // stage.states + 1) * max(ahead, 1)
        for block in np.split(examples, range(_BLOCK, len(examples), _BLOCK)):
            belief = self._beliefs[before[block]].tocoo()
            group, case, mass = belief.row, belief.col.astype(np.int64), belief.data
            if turn.memory is not None:
                case = turn.memory[block][group] * stage.states + case % stage.states
            elif turn.links is not None:
                link, entry = turn.links.lotteries.rows(case)
                case = turn.links.node[link] * stage.states + case[entry] % stage.states
                group, mass = group[entry], mass[entry] * turn.links.probability[link]
            row, entry = showing.rows(case * stage.observations + shown[block][group])
            summed = partial(_summed, len(block))
            played = summed(len(turn.move), group[entry], row, mass[entry] * turn.probability[row])
            group, row, mass = (listed := played.tocoo()).row, listed.col, listed.data
            move, mass = turn.move[row], mass / np.bincount(group, mass)[group]
            posterior = summed(stage.states, group, stage.state[move], mass)
            guesses.append((posterior @ stage.payoff).argmin(axis=1))
            link, entry = stage.successors.positions(move)
            case = turn.case[row][entry] // stage.states * ahead + stage.successors.items[link]
            beliefs.append(summed(width, group[entry], case, mass[entry] * stage.chance[link]))
        self._beliefs = sparse.vstack(beliefs, "csr")
        return np.asarray(np.concatenate(guesses)[self._group])


def _summed(rows: int, columns: int, row: Ints, column: Ints, mass: Floats) -> sparse.csr_array:
    """The entries, with those in one place added up."""
    return sparse.csr_array((mass, (row, column)), (rows, columns))
