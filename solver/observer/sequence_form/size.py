"""How large a game is under a window, counted per support without listing a single memory."""

import math
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from feint.solver.core.arrays import Floats, Ints, Ragged, sample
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
# Bytes for each of these counts. `python -m benchmarks.fits.sequence_form_bytes` fits them again.
OVERHEAD_BYTES = {"memories": 130, "distinct": 110, "busiest": 100, "widest": 450}
_GPU_SPARE = 200_000_000  # for the kernels, and for each array's rounding up to whole pages
HIGHS_BYTES = {"decisions": 1500, "choices": 700}


@dataclass(frozen=True)
class Size:
    """Counts over all stages."""

    decisions: int = 0  # (stage, memory, state, move)
    memories: int = 0
    nodes: int = 0  # (stage, memory, state)
    infosets: int = 0  # information sets with a choice to make
    slots: int = 0  # (such an information set, state)
    choices: int = 0  # (such an information set, guess)
    payoffs: int = 0  # copied for the kernels
    distinct: int = 0  # decisions in the patterns, which like memories share
    busiest: int = 0  # the most of those at one stage
    widest: int = 0  # the most decisions of one memory, which are written at once
    sampled: bool = False  # then the counts are estimates

    def __add__(self, other: "Size") -> "Size":
        total = {key: value + getattr(other, key) for key, value in vars(self).items()}
        most = ("busiest", "widest", "sampled")
        return Size(**total | {key: max(getattr(self, key), getattr(other, key)) for key in most})

    @property
    def bytes(self) -> int:
        """What regret matching's arrays take, by their types, with building and reading them."""
        policies = (8 + 8 + 4 + 4) * (self.decisions + self.choices)  # average, best, regret, now
        vectors = (8 + 8) * (self.nodes + self.slots)  # reach and value
        indices = (4 + 8 + 8) * self.infosets  # support, first slot and first choice
        pieces = min(30 * self.decisions, 50_000_000)  # one of each table, with its labels
        arrays = policies + vectors + indices + 8 * self.payoffs
        return arrays + pieces + self._weighted(OVERHEAD_BYTES)

    @property
    def gpu_bytes(self) -> int:
        """What a GPU holds, by the arrays' types. Fictitious play takes as much as regret."""
        policies = (8 + 8 + 4 + 4) * (self.decisions + self.choices)
        action_values = 8 * max(self.decisions, self.choices)
        vectors = (8 + 8) * (self.nodes + self.slots + self.memories) + 8 * self.memories  # marks
        indices = 5 * 8 * self.memories + (4 + 4) * self.nodes + (4 + 8 + 8 + 8 + 1) * self.infosets
        patterns = (8 + 4 + 4 + 8 + 8 + 8) * self.distinct + 8 * self.payoffs
        return policies + action_values + vectors + indices + patterns + _GPU_SPARE

    def peak(self, by_lp: bool = False) -> int:
        """The most that a solve holds. `by_lp` adds a program over all decisions in HiGHS."""
        writers = min(6000 * self.decisions, 60_000_000)  # a small game already fills their buffers
        return self.bytes + max(writers, by_lp * self._weighted(HIGHS_BYTES))

    def _weighted(self, rates: dict[str, int]) -> int:
        return int(sum(rate * getattr(self, count) for count, rate in rates.items()))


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
            growing = "decisions", "memories", "nodes", "infosets", "slots", "choices"
            return size + Size(sampled=True, **{key: getattr(last, key) * left for key in growing})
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
    """One stage, where each support has weight · scale memories. A `shared` one was met before."""
    stage, states = branching.stage, branching.cell_supports.sizes
    guesses = stage.payoff.shape[1]
    if len(states) * guesses > _COMPARISONS:  # about one guess is kept for each state
        slots = states * (states > 1)
        choices = np.minimum(slots, guesses)
    else:
        slots, choices = branching.infoset_supports.slots, branching.infoset_supports.choices

    def total(per_support: Ints) -> int:
        return round(Fraction(float(weight @ per_support)) * scale)

    decisions = total(branching.decisions)
    distinct = min(decisions, 2 * int(branching.decisions.sum()))
    return Size(
        decisions=decisions,
        memories=total(np.ones(len(weight))),
        nodes=total(branching.supports.sizes),
        infosets=total(branching.sum_over_cells(np.sign(slots))),
        slots=total(branching.sum_over_cells(slots)),
        choices=total(branching.sum_over_cells(choices)),
        payoffs=0 if shared else min(stage.payoff.size, int(states @ choices)),
        distinct=0 if shared else distinct,
        busiest=distinct,
        widest=int(branching.decisions.max()),
    )
