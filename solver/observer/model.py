"""The general observer game of the swarm paper's §2.1, as flat arrays.

At stage t = 0..H the swarm is in a state s and picks a move. The move shows an observation, earns a
reward, and draws the next state. The observer then picks a guess g, and the swarm earns
payoff[s, g]. The swarm maximises the expected total and the observer minimises it.

A model holds only reachable states, and no move that another makes redundant. Both are exact.
"""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np

from feint.solver.arrays import Floats, Ints, Ragged, offsets, owners
from feint.solver.game import Game
from feint.solver.loop import Bounds
from feint.solver.observer.labels import Words

MOST_STAGES = 100_000


@dataclass(frozen=True, eq=False)
class Stage:
    """One stage's tables. Stages that differ only in their names share one object."""

    moves: Ragged  # state -> the observation that each of its moves shows, ascending
    reward: Floats  # [move]
    successors: Ragged  # move -> next states; no items at the last stage
    chance: Floats  # of each item of `successors`
    payoff: Floats  # [state, guess]
    observations: int

    @property
    def states(self) -> int:
        return self.moves.rows

    @property
    def shows(self) -> Ints:
        """[move] the observation."""
        return self.moves.items

    @cached_property
    def state(self) -> Ints:
        """[move] the state that it is made in."""
        return owners(self.moves.sizes)

    @cached_property
    def sole_best(self) -> Ints:
        """[state] the guess that pays less there than all others, or -1."""
        best = self.payoff.argmin(axis=1)
        least = self.payoff[np.arange(len(best)), best, None]
        return np.where(np.count_nonzero(self.payoff == least, axis=1) == 1, best, -1)


class Names(Protocol):
    """The user's words for one stage's indices. Moves are distinct within a state."""

    @property
    def state(self) -> Words: ...
    @property
    def move(self) -> Words: ...
    @property
    def observation(self) -> Words: ...
    @property
    def guess(self) -> Words: ...

    def sight(self, index: int) -> Any:
        """An observation as a user's `Memory` receives it."""


@dataclass(frozen=True, eq=False)
class Model:
    """A whole game. The prior is over the first stage's states, and is positive."""

    stages: Sequence[Stage]
    names: Sequence[Names]
    prior: Floats

    @cached_property
    def unit(self) -> float:
        """A typical payoff: a median, so that one prohibitive cost does not coarsen tolerances."""
        samples = [
            values[:: 1 + len(values) // 1000]
            for stage in dict.fromkeys(self.stages)
            for values in (stage.payoff.ravel(), stage.reward)
        ]
        sizes = np.abs(np.concatenate(samples))
        sizes = np.sort(sizes[sizes > 0])
        return float(sizes[(len(sizes) - 1) // 2]) if len(sizes) else 1.0

    @cached_property
    def largest(self) -> float:
        """The largest payoff or reward, in size."""
        tables = (v for stage in dict.fromkeys(self.stages) for v in (stage.payoff, stage.reward))
        return max(self.unit, *(float(max(values.max(), -values.min())) for values in tables))

    @cached_property
    def rounding(self) -> float:
        """An allowance for the rounding of float64 sums over the game.

        Large terms that cancel count in full, unless their player can avoid them.
        """
        forced = {
            stage: np.abs(stage.payoff.min(axis=1)).max()
            + np.abs(np.maximum.reduceat(stage.reward, stage.moves.start[:-1])).max()
            for stage in dict.fromkeys(self.stages)
        }
        return float(sum(2.0**-44 * self.unit + 2.0**-49 * forced[stage] for stage in self.stages))

    def widen(self, lower: float, upper: float) -> Bounds:
        """Bounds moved outwards by the allowance for rounding."""
        return Bounds(
            float(lower - 2.0**-44 * abs(lower) - self.rounding),
            float(upper + 2.0**-44 * abs(upper) + self.rounding),
        )


class Outline(NamedTuple):
    """The most that any stage has of each thing, and the memory that all stages' tables take."""

    stages: int
    states: int
    moves: int
    guesses: int
    bytes: int
    scratch: int = 0  # the part of those that is free again once the tables are built


class ObserverGame(Game):
    """A game that builds a `Model` when first asked, and can tell its size before."""

    @cached_property
    def model(self) -> Model:
        return self.build()

    @property
    def rounding(self) -> float:
        return self.model.rounding

    @abstractmethod
    def build(self) -> Model: ...

    @abstractmethod
    def outline(self) -> Outline:
        """An estimate from above that builds nothing."""

    @abstractmethod
    def describe(self) -> list[str]:
        """The game and its prior, in a line each."""

    def remedy(self, ram: int) -> str:
        """What would make the tables fit in this many bytes."""
        return "use fewer states, moves or guesses"


def assemble(
    state: Ints,
    shows: Ints,
    reward: Floats,
    outcome: Ints,
    outcomes: Ragged,
    chance: Floats,
    payoff: Floats,
) -> tuple[Stage, Ints]:
    """A stage from all its moves, and which of them it kept.

    Move m leads to the distribution in row outcome[m] of `outcomes` and `chance`. Among moves
    with the same state, observation and distribution, the first with the highest reward is kept.
    """
    with_chances = np.column_stack([outcomes.items, chance.view(np.int64)]).ravel()
    same = Ragged(2 * outcomes.start, with_chances).intern()[1][outcome]
    order = np.lexsort((-reward, same, shows, state))
    keys = np.stack([state[order], shows[order], same[order]])
    kept = order[np.append(True, (keys[:, 1:] != keys[:, :-1]).any(axis=0))]
    stage = Stage(
        moves=Ragged(offsets(np.bincount(state[kept], minlength=len(payoff))), shows[kept]),
        reward=reward[kept],
        successors=outcomes.take(outcome[kept]),
        chance=chance[outcomes.positions(outcome[kept])[0]],
        payoff=payoff,
        observations=int(shows.max()) + 1,
    )
    return stage, kept
