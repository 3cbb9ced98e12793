"""Stored policies that a user can step, one stage of one episode at a time."""

import random
from bisect import bisect
from collections.abc import Callable, Sequence
from functools import cache, cached_property, lru_cache
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from feint.solver.core.errors import InputError
from feint.solver.observer.labels import Labels
from feint.solver.observer.policies.lotteries import Dice, Lotteries, OffPolicyError
from feint.solver.observer.policies.policy import StoredObserver, StoredSwarm

_KEPT = 2**17  # labels, lotteries, and outcomes of rules
_Policy = TypeVar("_Policy", StoredSwarm, StoredObserver)


class Step(NamedTuple):
    """The swarm's move, and what the observer sees of it."""

    move: str
    observation: str


class _Memo:
    """What rules gave for single cases, so that a step that was taken before needs no array work.

    `Labels` compare by identity, so `label` gives one object for each value.
    """

    def __init__(self, _: object) -> None:
        self.start = cache(lambda policy: policy.start(1))
        self.label = lru_cache(_KEPT)(Labels.single)
        self.outcome = lru_cache(_KEPT)(lambda rule, *case: self.label(rule(*case).item))
        self.lottery = lru_cache(_KEPT)(self._lottery)

    def _lottery(self, rule: Callable[..., Lotteries], *case: Any) -> tuple[list[Any], list[float]]:
        """The outcomes, and their cumulative weights."""
        lottery = rule(*case)
        columns = (lottery.every(i).tolist() for i in range(len(lottery.outcomes)))
        return list(zip(*columns, strict=True)), np.cumsum(lottery.weight).tolist()


class _OneEpisode(Dice):
    def __init__(self, memo: _Memo, seed: str | None) -> None:
        self.memo, self._random = memo, random.Random(seed)

    @cached_property
    def rng(self) -> np.random.Generator:  # type: ignore[override]
        return np.random.default_rng(self._random.getrandbits(128))

    def draw(self, rule: Callable[..., Lotteries], t: int, *given: Labels) -> Sequence[Labels]:
        outcomes, edges = self.memo.lottery(rule, t, *given)
        drawn = outcomes[bisect(edges, self._random.random() * edges[-1], 0, len(edges) - 1)]
        return tuple(map(self.memo.label, drawn))

    def follow(self, rule: Callable[..., Labels], t: int, *given: Labels) -> Labels:
        return self.memo.outcome(rule, t, *given)


class _Player(Generic[_Policy]):
    """`stage` is the stage that the next step plays. `reset` starts another episode."""

    def __init__(self, policy: _Policy, seed: int | None) -> None:
        self._policy: _Policy = policy
        named_seed = None if seed is None else f"{type(self).__name__} {seed}"
        self._dice = _OneEpisode(policy.run.once(_Memo), named_seed)
        self.reset()

    def reset(self) -> None:
        self.stage, self._node = 0, self._dice.memo.start(self._policy)

    @property
    def node(self) -> Any:
        """A controller's node, or the contents of a memory."""
        return self._node.item

    def _read(self, label: str) -> Labels:
        if self.stage not in self._policy.run.stages:
            raise InputError(
                f"the game ended with stage {self.stage - 1}; call reset() to play again"
            )
        return self._dice.memo.label(str(label))


class SwarmPlayer(_Player[StoredSwarm]):
    """The swarm's policy."""

    def step(self, state: str) -> Step:
        """Draw a move in the state that the swarm is now in."""
        given = self._read(state)
        try:
            step = self._policy.step(self.stage, self._node, given, self._dice)
        except OffPolicyError:
            if (recovered := self._policy.recover(self.stage, given, self._dice)) is None:
                raise
            step = recovered
        move, observation, self._node = step
        self.stage += 1
        return Step(move.item, observation.item)


class ObserverPlayer(_Player[StoredObserver]):
    """The observer's policy."""

    def step(self, observation: str) -> str:
        """Draw a guess after this stage's observation."""
        given = self._read(observation)
        guess, self._node = self._policy.step(self.stage, self._node, given, self._dice)
        self.stage += 1
        return str(guess.item)
