"""Episodes of an observer game, and the observers that no run stores."""

import random
from collections import defaultdict
from collections.abc import Mapping
from functools import cache
from typing import Any, Protocol, TypeVar

import numpy as np
import pyarrow as pa

from feint.solver.episodes.swarms import Swarm
from feint.solver.observer.model import Model
from feint.solver.observer.rulebook import Rulebook

_Item = TypeVar("_Item")
_COLUMNS = ("episode", "stage", "state", "move", "observation", "guess", "payoff", "reward")


class Observer(Protocol):
    def reset(self) -> None: ...
    def step(self, observation: str) -> str: ...


class Board:
    """A model's states and guesses by label."""

    def __init__(self, model: Model, rules: Rulebook) -> None:
        self.model, self.rules = model, rules
        self.states, self.guesses = cache(self._states), cache(self._guesses)

    def _states(self, stage: int) -> dict[str, int]:
        return {name: s for s, name in enumerate(self.rules.states(stage))}

    def _guesses(self, stage: int) -> dict[str, int]:
        guesses = range(self.model.stages[stage].payoff.shape[1])
        return {self.model.names[stage].guess(g): g for g in guesses}


class UniformObserver:
    """All guesses alike."""

    def __init__(self, board: Board, seed: int) -> None:
        self._board, self._random = board, random.Random(f"uniform {seed}")
        self.reset()

    def reset(self) -> None:
        self._stage = -1

    def step(self, observation: str) -> str:
        self._stage += 1
        return self._random.choice(list(self._board.guesses(self._stage)))


class BayesObserver:
    """Knows the swarm's policy and forgets nothing: the exact filter over (node, state)."""

    def __init__(self, board: Board, swarm: Swarm) -> None:
        self._board, self._swarm = board, swarm
        self.reset()

    def reset(self) -> None:
        self._stage = 0
        self._belief = {(0, state): p for state, p in self._board.rules.prior.items()}

    def step(self, observation: str) -> str:
        t, model, index = self._stage, self._board.model, self._board.states(self._stage)
        entered: dict[tuple[Any, str], float] = defaultdict(float)
        for (last, state), mass in self._belief.items():
            for node, p in self._swarm.entering(last, state).items():
                entered[node, state] += mass * p
        posterior: dict[int, float] = defaultdict(float)
        ahead: dict[tuple[Any, str], float] = defaultdict(float)
        for (node, state), mass in entered.items():
            for _, move, p in self._swarm.options(node, state):
                if move.observation == observation:
                    posterior[index[state]] += mass * p
                    for to, chance in move.next_states.items():
                        ahead[node, to] += mass * p * chance
        total = sum(posterior.values())
        self._belief = {key: mass / total for key, mass in ahead.items()}
        self._stage += 1
        paid = np.array(list(posterior.values())) @ model.stages[t].payoff[list(posterior)]
        return model.names[t].guess(int(paid.argmin()))


def play(
    board: Board, swarm: Swarm, observer: Observer, episodes: int, seed: int, stages: int = 0
) -> pa.Table:
    """A row for each stage of each episode, or for only its first `stages`."""
    luck, rows = random.Random(seed), []

    def draw(odds: Mapping[_Item, float]) -> _Item:
        return luck.choices(list(odds), list(odds.values()))[0]

    for episode in range(episodes):
        swarm.reset()
        observer.reset()
        node, odds = 0, board.rules.prior
        for t in range(stages or board.rules.horizon + 1):
            state = draw(odds)
            node = draw(swarm.entering(node, state))
            options = swarm.options(node, state)
            name, move, _ = luck.choices(options, [option.probability for option in options])[0]
            guess = observer.step(move.observation)
            swarm.see(move.observation)
            paid = board.model.stages[t].payoff[board.states(t)[state], board.guesses(t)[guess]]
            rows.append(
                (episode, t, state, name, move.observation, guess, float(paid), move.reward)
            )
            odds = move.next_states
    return pa.table(list(zip(*rows, strict=True)), names=_COLUMNS)
