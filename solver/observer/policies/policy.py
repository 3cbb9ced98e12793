"""What a policy of each side is, and what a stored one adds.

A policy keeps no state of its own. Each episode has a *node*, which is all that the policy
remembers of it: a controller's node, or the contents of a memory.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from feint.solver.core.errors import VerificationError
from feint.solver.core.result import Tables
from feint.solver.observer.labels import Labels
from feint.solver.observer.model import ObserverGame
from feint.solver.observer.policies.digests import conditional, summed
from feint.solver.observer.policies.lotteries import Dice, Lotteries, LotteryTable
from feint.solver.observer.recall import Recall
from feint.solver.observer.tables import OBSERVER, OCCUPANCY

Rule = Callable[[int, Labels, Labels], Lotteries]  # of a stage, nodes, and states or observations
Update = Callable[[int, Labels, Labels], Labels]  # likewise, with nothing left to chance


class Policy:
    def start(self, episodes: int) -> Any:
        """Each episode's first node."""
        return Labels.single(0, episodes)


class Swarm(Policy, ABC):
    """A swarm's policy as three rules, which episodes draw from and the Bayes observer weighs."""

    caveats: Sequence[str] = ()  # what to bear in mind about its results

    @property
    def enter(self) -> Rule | None:
        """The node, if it is drawn in private once the state is known."""
        return None

    @abstractmethod
    def moves(self, t: int, node: Labels, state: Labels) -> Lotteries:
        """The move and its observation, from the node and the state.

        A swarm that is wrong about the game adds the observation that it believes it has shown.
        """

    @property
    def leave(self) -> Update | None:
        """The next node, if it follows from the observation."""
        return None

    def step(
        self, t: int, node: Labels, state: Labels, dice: Dice
    ) -> tuple[Labels, Labels, Labels]:
        """Each episode's move, its observation, and the next node."""
        if self.enter:
            (node,) = dice.draw(self.enter, t, node, state)
        move, *shown = dice.draw(self.moves, t, node, state)
        if self.leave:
            node = dice.follow(self.leave, t, node, shown[-1])
        return move, shown[0], node

    def recover(self, t: int, state: Labels, dice: Dice) -> tuple[Labels, Labels, Labels] | None:
        """A step from a state that play could not have led to, if the policy has one."""
        return None

    def recorded(self, t: int, move: Labels) -> Labels:
        """The moves as episodes show them."""
        return move


class Observer(Policy, ABC):
    @abstractmethod
    def step(self, t: int, node: Any, observation: Labels, dice: Dice) -> tuple[Labels, Any]:
        """Each episode's guess, and its next node."""


class ExplicitObserver(Observer):
    """An observer whose lotteries can be listed, so that its payoffs can be found exactly."""

    def opening(self) -> Lotteries:
        """One lottery, over the node that `guesses` and `onward` take at the first stage."""
        return Lotteries.sure(self.start(1))

    @abstractmethod
    def guesses(self, t: int, node: Labels, observation: Labels) -> Lotteries: ...

    @abstractmethod
    def onward(self, t: int, node: Labels, observation: Labels) -> Lotteries:
        """The next node, which is drawn independently of the guess."""


@dataclass(frozen=True, eq=False)
class StoredRun:
    """What stored policies are read from. `facts` are the fields of the run's result."""

    game: ObserverGame
    facts: Mapping[str, Any]
    tables: Tables
    _done: dict[object, Any] = field(default_factory=dict)

    @cached_property
    def stages(self) -> range:
        return range(self.game.outline().stages)

    @cached_property
    def recall(self) -> Recall:
        try:
            return Recall.parse(str(self.facts.get("observer")))
        except ValueError as error:
            raise VerificationError(f"the result's observer cannot be read: {error}") from None

    def table(self, name: str, given: list[str], drawn: list[str], first: int = 0) -> LotteryTable:
        """A table as a rule. It has rows for as many stages as the game, from `first` on."""
        return LotteryTable(self.tables, name, range(first, first + len(self.stages)), given, drawn)

    def once(self, work: Callable[["StoredRun"], Any]) -> Any:
        """`work(run)`, done only once for both sides."""
        if work not in self._done:
            self._done[work] = work(self)
        return self._done[work]


class StoredPolicy(Policy, ABC):
    """One side's policy in one form. It reads its tables only when it is played or verified."""

    def __init__(self, run: StoredRun) -> None:
        self.run = run

    @abstractmethod
    def verify(self) -> float:
        """The bound that the policy proves: the lower for a swarm, the upper for an observer."""


class StoredSwarm(StoredPolicy, Swarm):
    @property
    @abstractmethod
    def _moves(self) -> LotteryTable: ...

    def moves(self, t: int, node: Labels, state: Labels) -> Lotteries:
        return self._moves(t, node, state)

    @cached_property
    def occupancy(self) -> pa.Table:
        """How often each move is played in each state."""
        keys = ["stage", "state", "move"]
        pieces = (x.select([*keys, "occupancy"]) for x in self.run.tables.pieces(OCCUPANCY))
        return summed(pa.concat_tables(pieces), keys, "occupancy")


class StoredObserver(StoredPolicy, Observer):
    table = OBSERVER  # that says what it guesses

    def digest(self, steps: pa.Table) -> pa.Table:
        """The chance of each observation and of each guess after it, in sampled episodes."""
        weight = np.full(len(steps), 1 / (steps["episode"][-1].as_py() + 1))
        return conditional(
            steps.append_column("weight", [weight]), "observation", "guess", "weight"
        )
