"""How large a game is under a window, counted per support without listing a single memory."""

import math
from dataclasses import astuple, dataclass, replace
from fractions import Fraction

import numpy as np

from feint.solver.core.arrays import Floats, Ragged, sample
from feint.solver.observer.model import Model, Stage
from feint.solver.observer.sequence_form.branching import (
    Brancher,
    Branching,
    count_moves,
    every_state,
)

_EFFORT = 12_000_000  # moves looked at in all, beyond which supports are sampled
_COMPARISONS = 2_000_000  # of guesses at a stage, beyond which those kept are not counted exactly
_HOPELESS = 10**14  # decisions, beyond which the remaining stages are extrapolated


@dataclass(frozen=True)
class Size:
    """Counts over all stages."""

    decisions: int = 0  # (stage, memory, state, move)
    memories: int = 0
    nodes: int = 0  # (stage, memory, state)
    infosets: int = 0  # observer nodes with a choice to make
    slots: int = 0  # (such a node, state)
    choices: int = 0  # (such a node, guess)
    payoffs: int = 0  # copied for the kernels
    distinct: int = 0  # decisions in the tables that like memories share
    busiest: int = 0  # the most of those at one stage
    widest: int = 0  # the most decisions of one memory, which are written at once
    sampled: bool = False  # then the counts are estimates

    def __add__(self, other: "Size") -> "Size":
        total = {key: value + getattr(other, key) for key, value in vars(self).items()}
        most = ("busiest", "widest", "sampled")
        return Size(**total | {key: max(getattr(self, key), getattr(other, key)) for key in most})

    @property
    def bytes(self) -> int:
        """The peak memory of an iterative method, the writing of its results included."""
        policies = 24 * (self.decisions + self.choices)
        vectors = 16 * (self.nodes + self.slots) + 20 * self.infosets + 130 * self.memories
        tables = 110 * self.distinct + 8 * self.payoffs + 100 * self.busiest
        writing = 450 * self.widest + min(30 * self.decisions, 50_000_000)
        return policies + vectors + tables + writing

    @property
    def lp_bytes(self) -> int:
        """The same with a linear program over all decisions in HiGHS."""
        return self.bytes + 1500 * self.decisions + 700 * self.choices


def window_size(model: Model, window: int, brancher: Brancher, enough: float = math.inf) -> Size:
    """Count the game, or stop at the stage where it has more than `enough` decisions."""
    horizon = len(model.stages) - 1
    span = min(window - 1, horizon)
    effort = max(_EFFORT // ((horizon + 1) * min(span + 1, horizon - span + 1)), 2000)
    rng, size, counted = np.random.default_rng(0), Size(), set[Branching]()
    for begin in range(horizon - span + 1):
        supports, scale = every_state(model.stages[begin]), 1
        weight: Floats = np.ones(1)  # [support] its memories, divided by `scale`
        for t in range(begin, begin + span + 1):
            if fewer := _thin(model.stages[t], supports, weight, effort, rng):
                supports, weight = fewer
                size = replace(size, sampled=True)
            branching = brancher(model.stages[t], supports)
            if begin == 0 or t == begin + span:
                size += (last := _count(branching, weight, scale, shared=branching in counted))
                counted.add(branching)
            if size.decisions > enough:
                return size
            supports = branching.next_supports
            weight = np.bincount(branching.next_support, np.repeat(weight, branching.cells.sizes))
            if weight.max() > 2.0**500:  # trees outgrow float64
                weight, scale = weight / 2.0**400, scale << 400
        if size.decisions > _HOPELESS and (left := horizon - span - begin):
            return replace(size + Size(*(n * left for n in astuple(last)[:6])), sampled=True)
    return size


def _thin(
    stage: Stage, supports: Ragged, weight: Floats, effort: int, rng: np.random.Generator
) -> tuple[Ragged, Floats] | None:
    """Fewer supports with the same expected weights, if looking at all would take too long."""
    moves = count_moves(stage, supports)
    if supports.rows < 2 or moves.sum() <= effort:
        return None
    share = weight * moves / (weight @ moves)
    kept, chance = sample(share, max(effort / float(share @ moves), 8), rng)
    return supports.take(kept), weight[kept] / chance


def _count(branching: Branching, weight: Floats, scale: int, shared: bool) -> Size:
    seen, doubt = branching.seen
    guesses = branching.stage.payoff.shape[1]
    if seen.rows * guesses > _COMPARISONS:  # about one guess is kept for each state
        states = seen.sizes * (seen.sizes > 1)
        per_cell = np.sign(states), states, np.minimum(states, guesses)
    else:
        infoset_supports = branching.infoset_supports
        per_cell = (
            infoset_supports.open.astype(np.int64),
            infoset_supports.slots,
            infoset_supports.choices,
        )
    per_support = (
        branching.decisions,
        np.ones(len(weight)),
        branching.supports.sizes,
        *(branching.per_support(count[doubt]) for count in per_cell),
    )
    decisions, *rest = (round(Fraction(float(weight @ count)) * scale) for count in per_support)
    distinct = min(decisions, 2 * int(branching.decisions.sum()))
    memories, nodes, infosets, slots, choices = rest
    payoffs = min(branching.stage.payoff.size, int(seen.sizes @ per_cell[2]))
    own = (0, 0) if shared else (payoffs, distinct)
    most = distinct, int(branching.decisions.max())
    return Size(decisions, memories, nodes, infosets, slots, choices, *own, *most)
