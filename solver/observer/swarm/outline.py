"""The size of a swarm game's tables, counted by generating functions before any is built."""

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from feint.solver.core.arrays import Floats
from feint.solver.observer.model import Outline
from feint.solver.observer.swarm.counts import ways
from feint.solver.observer.swarm.layers import Shape

_CEILING = 1e150  # keeps products of counts finite
_HOPELESS = 10**15  # bytes, beyond which later stages are not looked at
_LARGEST_RANK = 2**62


def outline_swarm(
    shapes: Sequence[Shape], agents: int, totals: range | frozenset[int], occupied: frozenset[int]
) -> Outline:
    """Count as if any of `totals` agents could be anywhere that `occupied` positions lead to."""
    seen: dict[tuple[Shape, range | frozenset[int], frozenset[int]], Outline] = {}
    building = 0
    for shape in shapes:
        if (key := (shape, totals, occupied)) not in seen:
            seen[key] = _outline_layer(shape, agents, list(totals), occupied)
            building = max(building, seen[key].scratch)
            if building > _HOPELESS:
                break
        legs = [leg for leg in shape.legs if leg.tail in occupied]
        occupied = frozenset(leg.head for leg in legs)
        if any(leg.loss for leg in legs):
            totals = range(max(totals) + 1)
    _, states, moves, guesses, *_ = map(max, zip(*seen.values(), strict=True))
    held = sum(layer.bytes - layer.scratch for layer in seen.values())
    return Outline(len(shapes), states, moves, guesses, held + building, building)


def _outline_layer(
    shape: Shape, agents: int, totals: list[int], occupied: frozenset[int]
) -> Outline:
    """One stage's size."""
    sent = np.arange(max(totals) + 1)

    def times(a: Floats, b: Floats) -> Floats:
        return np.asarray(np.minimum(np.convolve(a, b)[: len(sent)], _CEILING))

    def count(factors: Iterable[tuple[Floats, int]]) -> int:
        """Σ over flows of the product over legs of factor[agents on it]. Each is for many legs."""
        product = (sent == 0).astype(float)
        for factor, legs in factors:
            while legs and product[-1] < _CEILING:  # a power, by squaring
                product = times(product, factor) if legs % 2 else product
                factor, legs = times(factor, factor), legs // 2
        return int(product[totals].sum())

    legs = [leg for leg in shape.legs if leg.tail in occupied]
    kinds = Counter((min(leg.hide, agents) * leg.watched, 0 < leg.loss < 1) for leg in legs).items()
    once = np.ones(len(sent))
    states, flows = count([(once, len(occupied))]), count([(once, len(legs))])
    moves = count((np.minimum(sent, hide) + 1.0, n) for (hide, _), n in kinds)
    outcomes = count((sent * lossy + 1.0, n) for (_, lossy), n in kinds)
    successors = count(
        ((np.minimum(sent, hide) + 1.0) * (sent * lossy + 1.0), n) for (hide, lossy), n in kinds
    )
    guesses = ways(len(shape.weights), agents)
    sightings = ways(sum(leg.watched for leg in shape.legs), agents)
    held = 8 * states * guesses + 2 * len(shape.weights) * guesses + 40 * moves + 16 * successors
    held += 2 * len(shape.legs) * (flows + min(moves, sightings))
    if sightings > _LARGEST_RANK:
        held += sightings
    scratch = 120 * moves + 32 * successors + 80 * outcomes + 8 * len(shape.legs) * flows
    return Outline(1, states, moves, guesses, held + scratch, scratch)
