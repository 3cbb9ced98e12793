"""The general observer game of the swarm paper's §2.1, as flat arrays.

At stage t = 0..H the swarm is in a state s and picks a move. The move shows an observation, earns a
reward, and draws the next state. The observer then picks a guess g, and the swarm earns
payoff[s, g]. The swarm maximises the expected total and the observer minimises it.

A model holds only reachable states, and no move that another makes redundant. Both are exact.
"""

import math
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np

from feint.solver.core.arrays import Floats, Ints, Ragged, offsets, owners
from feint.solver.core.game import Game
from feint.solver.core.loop import Bounds, Stopping
from feint.solver.observer.labels import Words

MOST_STAGES = 100_000
# A proof moves each reward and payoff against its bound by this share of its own size. That covers
# float64's rounding where large terms cancel, and costs nothing for the terms that play avoids.
MARGIN = 2.0**-46
FINEST_GAP = 1e-12  # relative; below it, the allowances for rounding are most of the gap
AT_FINEST_GAP = "the bounds are as close as float64's rounding allows"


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


class Names(NamedTuple):
    """The user's words for one stage's indices. Moves are distinct within a state."""

    state: Words
    move: Words
    observation: Words
    guess: Words
    sight: Callable[[int], Any]  # an observation as a user's `Memory` receives it


class Outline(NamedTuple):
    """The most that any stage has of each thing, and the memory that all stages' tables take."""

    stages: int
    states: int
    moves: int
    guesses: int
    bytes: int
    scratch: int = 0  # the part of those that is free again once the tables are built

    def figures(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in ("stages", "states", "moves", "guesses")}


@dataclass(frozen=True, eq=False)
class Model:
    """A whole game. The prior is over the first stage's states, and is positive."""

    stages: Sequence[Stage]
    names: Sequence[Names]
    prior: Floats

    def outline(self) -> Outline:
        stages = dict.fromkeys(self.stages)
        return Outline(
            stages=len(self.stages),
            states=max(stage.states for stage in stages),
            moves=max(len(stage.reward) for stage in stages),
            guesses=max(stage.payoff.shape[1] for stage in stages),
            bytes=sum(s.payoff.nbytes + 4 * s.reward.nbytes + 2 * s.chance.nbytes for s in stages),
        )

    @cached_property
    def unit(self) -> float:
        """A typical payoff, in which methods count. No bound and no status depends on it."""
        samples = [
            values[:: 1 + len(values) // 1000]
            for stage in dict.fromkeys(self.stages)
            for values in (stage.payoff.ravel(), stage.reward[stage.reward >= -self.prohibitive])
        ]
        sizes = np.abs(np.concatenate(samples))
        sizes = np.sort(sizes[sizes > 0])
        return float(sizes[(len(sizes) - 1) // 2]) if len(sizes) else 1.0

    @cached_property
    def spread(self) -> float:
        """How many times `unit` the largest payoff or reward is, prohibitive costs aside."""
        tables = (v for stage in dict.fromkeys(self.stages) for v in (stage.payoff, stage.reward))
        sizes = (max(v.max(), -v.min(where=v >= -self.prohibitive, initial=0)) for v in tables)
        return float(max(self.unit, *sizes) / self.unit)

    @cached_property
    def prohibitive(self) -> float:
        """A cost far above all that play can gain or must pay, or infinity if no move has one.

        `unit` and `spread` leave such costs out, and the method lp caps them in its program.
        """
        stages = dict.fromkeys(self.stages)
        most = max(max(s.payoff.max(), -s.payoff.min(), s.reward.max()) for s in stages)
        cost = 1e3 * len(self.stages) * float(most)
        if min(stage.reward.min() for stage in stages) >= -cost:
            return math.inf
        return cost + 1e3 * self.unavoidable or math.inf

    @cached_property
    def extremes(self) -> tuple[float, float]:
        """The most that the positive terms of a play add up to, and the negative ones, in size."""
        each = {
            stage: [(max(v.max(), 0), max(-v.min(), 0)) for v in (stage.payoff, stage.reward)]
            for stage in dict.fromkeys(self.stages)
        }
        gains, losses = np.sum([each[stage] for stage in self.stages], axis=(0, 1))
        return float(gains), float(losses)

    @cached_property
    def smallest(self) -> float:
        """The smallest payoff or reward that is not 0, in size."""
        tables = (v for stage in dict.fromkeys(self.stages) for v in (stage.payoff, stage.reward))
        least = min(
            min(v.min(where=v > 0, initial=np.inf), -v.max(where=v < 0, initial=-np.inf))
            for v in tables
        )
        return float(least) if least < np.inf else 0.0

    @cached_property
    def unavoidable(self) -> float:
        """The least expected total of the sizes of rewards and payoffs, whatever both play."""
        paid = {stage: np.abs(stage.payoff).min(axis=1) for stage in dict.fromkeys(self.stages)}
        total = np.zeros(0)
        for stage in reversed(self.stages):
            move, onward = owners(stage.successors.sizes), total[stage.successors.items]
            sizes = abs(stage.reward) + np.bincount(move, stage.chance * onward, len(stage.reward))
            total = paid[stage] + np.minimum.reduceat(sizes, stage.moves.start[:-1])
        return float(self.prior @ total)

    def widen(self, lower: float, upper: float) -> Bounds:
        """Bounds moved outwards for the rounding of long sums. `MARGIN` covers cancellation."""
        return Bounds(float(lower - 2.0**-44 * abs(lower)), float(upper + 2.0**-44 * abs(upper)))


class Magnitudes(Protocol):
    """How large a game's payoffs and rewards are. `Model` defines each figure from its tables."""

    @property
    def extremes(self) -> tuple[float, float]: ...
    @property
    def smallest(self) -> float: ...
    @property
    def unavoidable(self) -> float: ...


class ObserverGame(Game):
    """A game that builds a `Model` when first asked, and can tell its size before."""

    has_observer = True
    counts_suffice = False  # whether its rules follow from its labels, with no tables
    unlisted: str | None = None  # why its tables cannot be built, however much memory there is

    @cached_property
    def model(self) -> Model:
        return self.build()

    @cached_property
    def magnitudes(self) -> Magnitudes:
        """All that the stopping rule and the allowances for rounding need to know of the game."""
        return self.model

    @property
    def rounding(self) -> float:
        return 2.0**-44 * min(self.magnitudes.extremes)  # only as much can cancel

    @property
    def widest_margin(self) -> float:
        return 2.0**-44 * self.outline().stages * max(self.magnitudes.extremes)

    def stopping(self, gap: float) -> Stopping:
        """Bounds that hold 0 are compared with the smallest term, and the least that play totals.

        Both are minima, so a further move or guess never loosens the rule.
        """

        def around_zero() -> float:
            sizes = self.magnitudes
            if not all(sizes.extremes):  # nothing cancels, so a value of 0 is proven exactly
                return 0.0
            return max(1e-3 * gap * sizes.smallest, min(gap, FINEST_GAP) * sizes.unavoidable)

        return Stopping(gap, around_zero=around_zero)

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
